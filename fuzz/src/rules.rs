//! Compiles a rule for a vocabulary of bytes, and follows it a little way.

use std::sync::LazyLock;

use inferna_core::{Token, Tokenizer};
use inferna_grammar::{Compiler, Rule};

const END: Token = 256;

pub struct Bytes;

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

static COMPILER: LazyLock<Compiler> =
    LazyLock::new(|| Compiler::new(&Bytes, 257, &[], Box::new(|_| Vec::new())).unwrap());

/// The reply, if the rule compiles and the reply ends. `choices` picks its bytes.
pub fn follow(rule: Rule<'_>, choices: &[u8]) -> Option<Vec<u8>> {
    let compiled = COMPILER
        .compile(rule)
        .inspect_err(|error| assert!(!matches!(error, inferna_core::Error::Engine(_)), "{error}"));
    let (mut constraint, mut reply) = (compiled.ok()?.start().unwrap(), Vec::new());
    for &choice in choices.iter().cycle().take(200) {
        let mut logits = [0.0; 257];
        constraint.mask(&mut logits).ok()?;
        let allowed = Vec::from_iter((0..=END).filter(|&token| logits[token as usize] == 0.0));
        let closing = allowed
            .iter()
            .rfind(|&&token| token == END || b"\"]}".contains(&(token as u8)));
        let token = *closing
            .filter(|_| choice % 3 == 0)
            .or(allowed.get(usize::from(choice) % allowed.len().max(1)))?;
        if token == END {
            return Some(reply);
        }
        constraint.accept(token).ok()?;
        reply.push(token as u8);
    }
    None
}
