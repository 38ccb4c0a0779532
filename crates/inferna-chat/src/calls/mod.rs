//! Tool calls: how each family of models writes them, how to read them, and how to enforce them.

mod arguments;
mod history;
mod lark;
mod syntax;

use serde_json::Value;

pub(crate) use self::history::CallFormat;
pub(crate) use self::lark::{Scope, grammar};
use self::syntax::Notation;
pub(crate) use self::syntax::Syntax;
use crate::lexicon::{Lexicon, Symbol, after};
use crate::tools::Tool;

/// A syntax as one model spells it, for one request's tools.
#[derive(Debug)]
pub(crate) struct Patterns {
    notation: Notation,
    /// What sets calls off from text before them. Empty if they can only start a reply.
    pub trigger: Vec<Symbol>,
    open: Vec<Symbol>,
    separator: Option<Vec<Symbol>>,
    close: Vec<Symbol>,
    /// Each tool, with the ways in which a call to it starts.
    heads: Vec<(Tool, Vec<Vec<Symbol>>)>,
    tails: Vec<Vec<Symbol>>,
    /// The notation's own marks.
    marks: Vec<Vec<Symbol>>,
}

impl Patterns {
    pub fn new(syntax: &Syntax, lexicon: &Lexicon, tools: &[Tool]) -> Self {
        let all = |markup: &[&str]| markup.iter().map(|text| lexicon.pattern(text)).collect();
        let heads = |tool: &Tool| {
            let head = |head: &&str| lexicon.pattern(&head.replace(syntax::NAME, &tool.name));
            (tool.clone(), syntax.heads.iter().map(head).collect())
        };
        Self {
            notation: syntax.notation,
            trigger: lexicon.pattern(syntax.trigger),
            open: lexicon.pattern(syntax.open),
            separator: syntax.separator.map(|text| lexicon.pattern(text)),
            close: lexicon.pattern(syntax.close),
            heads: tools.iter().map(heads).collect(),
            tails: all(syntax.tails),
            marks: all(syntax.notation.marks()),
        }
    }

    /// Every way in which the first call can start.
    pub fn starts(&self) -> Vec<Vec<Symbol>> {
        let heads = self.heads.iter().flat_map(|(_, heads)| heads);
        heads.map(|head| [&self.open[..], head].concat()).collect()
    }

    /// Reads a whole call from the start of `text`, and returns what follows it too.
    pub fn read<'a>(
        &self,
        text: &'a [Symbol],
        first: bool,
    ) -> Option<(&Tool, Value, &'a [Symbol])> {
        let text = after(
            if first {
                &self.open
            } else {
                self.separator.as_ref()?
            },
            text,
        )?;
        self.heads.iter().find_map(|(tool, heads)| {
            let text = heads.iter().find_map(|head| after(head, text))?;
            let (arguments, text) =
                arguments::read(self.notation, &self.marks, &tool.schema, text)?;
            let rest = self.tails.iter().find_map(|tail| after(tail, text))?;
            Some((tool, arguments, rest))
        })
    }

    /// Whether a call could end in `text`. Asking first keeps a long call from being read often.
    pub fn may_end_in(&self, text: &[Symbol]) -> bool {
        self.tails
            .iter()
            .any(|tail| text.contains(tail.last().unwrap_or(&Symbol::Byte(b'}'))))
    }
}
