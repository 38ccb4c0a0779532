//! llama.cpp's grammar notation.

mod follow;
mod lower;
mod parse;
mod references;
mod tail_calls;

use std::sync::Arc;

use inferna_core::{Grammar, Token};
use regex_syntax::hir::ClassUnicode;

use self::lower::{Lowered, Lowering};
use self::references::Referring;
use crate::cursor::{Compiled, Cursor};
use crate::vocabulary::Vocabulary;

/// A node's place in its grammar.
type Id = usize;

#[derive(Debug, Clone)]
enum Node {
    Text(String),
    Class(ClassUnicode),
    /// One of the grammar's `tokens` or, if `negated`, any other.
    Token {
        index: usize,
        negated: bool,
    },
    Sequence(Vec<Id>),
    Choice(Vec<Id>),
    Repeat(Id, u64, Option<u64>),
    /// A named rule and its body. Every cycle goes through one.
    Rule(Id),
}

pub(crate) struct Gbnf {
    nodes: Vec<Node>,
    root: Id,
    /// Those that it refers to.
    tokens: Vec<Token>,
    vocabulary: Arc<Vocabulary>,
}

/// Whether a grammar's first rule is written as GBNF's are.
pub(crate) fn is_used_by(source: &str) -> bool {
    let rest = parse::after_space(source, true).trim_start_matches(parse::is_in_name);
    rest.trim_start().starts_with("::=")
}

impl Gbnf {
    fn push(&mut self, node: Node) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// `start` compiles Lark.
    pub fn compile(
        mut self,
        start: impl Fn(String) -> Result<Cursor, String>,
    ) -> Result<Arc<dyn Grammar>, String> {
        self.loop_tail_calls();
        let attempt = |lowered: Lowered| {
            let mut cursor = start(lowered.lark)?;
            cursor.masks_slowly = lowered.is_fine_grained;
            Ok::<_, String>(cursor)
        };
        // A lexeme can be past llguidance's limits where the same as rules is not.
        let cursor = match Lowering::run(&self, false) {
            Ok(lowered) if lowered.is_fine_grained => attempt(lowered)?,
            first => first
                .and_then(attempt)
                .or_else(|_| attempt(Lowering::run(&self, true)?))?,
        };
        Ok(match self.tokens.is_empty() {
            true => Compiled::new(cursor),
            false => Compiled::new(Referring::new(cursor, self.tokens, self.vocabulary)),
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn gbnf_is_told_from_lark() {
        assert!(super::is_used_by("\n# start: a\n  my-root ::= \"a\""));
        assert!(!super::is_used_by("start: \"::=\""));
    }
}
