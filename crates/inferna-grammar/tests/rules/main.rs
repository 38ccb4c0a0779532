//! Rules on a vocabulary of bytes.

mod generated;
mod limits;
mod schemas;

use std::sync::{Arc, LazyLock};

use inferna_core::{Constraint, Grammar, Result, Token, Tokenizer};
use inferna_grammar::{Compiler, Rule, Schema};
use serde_json::Value;

const END: Token = 256;

struct Bytes;

impl Tokenizer for Bytes {
    fn piece(&self, token: Token) -> Vec<u8> {
        if token == END {
            b"<end>".into()
        } else {
            vec![token as u8]
        }
    }

    fn is_control(&self, token: Token) -> bool {
        token == END
    }

    fn end_tokens(&self) -> &[Token] {
        &[END]
    }
}

static COMPILER: LazyLock<Compiler> = LazyLock::new(|| {
    Compiler::new(
        &Bytes,
        257,
        &[],
        Box::new(|text| text.bytes().map(Token::from).collect()),
    )
    .unwrap()
});

fn of_schema(schema: &Value) -> Result<Arc<dyn Grammar>> {
    COMPILER.compile(Rule::Json(&Schema::new(schema)?))
}

fn allowed(constraint: &mut dyn Constraint) -> Vec<Token> {
    let mut logits = [0.0; 257];
    constraint.mask(&mut logits).unwrap();
    (0..=END)
        .filter(|&token| logits[token as usize] == 0.0)
        .collect()
}

fn accepts(grammar: &dyn Grammar, text: &str) -> bool {
    let mut constraint = grammar.start().unwrap();
    let follows = text.bytes().map(Token::from).all(|token| {
        !constraint.is_complete()
            && constraint.allows(token).unwrap()
            && constraint.accept(token).map(|()| true).unwrap()
    });
    follows && (constraint.is_complete() || allowed(&mut *constraint).contains(&END))
}
