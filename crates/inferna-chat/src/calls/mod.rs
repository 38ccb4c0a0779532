//! Tool calls: how a model writes them, how to read them, and how to enforce them.

mod arguments;
mod discover;
mod history;
mod lark;
mod learn;
mod literals;
mod syntax;

use inferna_grammar::Notation;
use serde_json::Value;

pub(crate) use self::discover::Discovery;
pub(crate) use self::history::{CallFormat, Ids, as_user_turn};
pub(crate) use self::lark::{Answer, Scope, grammar};
pub(crate) use self::syntax::{Syntax, spaced};
use crate::lexicon::{Lexicon, NAME, Symbol, after};
use crate::tools::Tool;

type Pattern = Vec<Symbol>;

/// The markup of calls to one tool.
#[derive(Debug)]
struct Named {
    tool: Tool,
    heads: Vec<Pattern>,
    tails: Vec<Pattern>,
}

/// How calls follow text.
#[derive(Debug)]
pub(crate) struct Cue {
    /// What comes before the text.
    pub open: Pattern,
    /// What ends the text.
    pub markup: Pattern,
    /// How much of that comes before the calls. The rest is their start.
    pub gap: usize,
}

/// A syntax as one model spells it, for one request's tools.
#[derive(Debug)]
pub(crate) struct Patterns {
    notation: Notation<Pattern>,
    pub lead: Pattern,
    pub trigger: Pattern,
    pub cue: Option<Cue>,
    open: Pattern,
    separator: Option<Pattern>,
    close: Pattern,
    tools: Vec<Named>,
}

impl Patterns {
    pub fn new(syntax: &Syntax, lexicon: &Lexicon, tools: &[Tool]) -> Self {
        let named = |tool: &Tool| {
            let pattern = |markup: &String| lexicon.pattern(&markup.replace(NAME, &tool.name));
            Named {
                tool: tool.clone(),
                heads: syntax.heads.iter().map(pattern).collect(),
                tails: syntax.tails.iter().map(pattern).collect(),
            }
        };
        let cue = syntax.after_text.as_ref().map(|text| {
            let start = match text.gap.is_empty() {
                true => syntax.trigger.clone(),
                false => syntax.fixed_start(),
            };
            let gap = lexicon.pattern(&text.gap);
            Cue {
                open: lexicon.pattern(&text.open),
                gap: gap.len(),
                markup: [gap, lexicon.pattern(&start)].concat(),
            }
        });
        Self {
            notation: syntax.notation.map(|mark| lexicon.pattern(mark)),
            lead: lexicon.pattern(&syntax.lead),
            trigger: lexicon.pattern(&syntax.trigger),
            cue,
            open: lexicon.pattern(&syntax.open),
            separator: syntax.separator.as_ref().map(|text| lexicon.pattern(text)),
            close: lexicon.pattern(&syntax.close),
            tools: tools.iter().map(named).collect(),
        }
    }

    /// Whether a token may come straight after a member's key or its value.
    fn has_token_after_value(&self) -> bool {
        let Notation::Members(members) = &self.notation else {
            return false;
        };
        let opened = members.opened.iter().map(|(_, opened)| opened);
        let tails = self.tools.iter().flat_map(|named| &named.tails);
        let next = tails
            .chain([&members.separator, &members.open])
            .filter(|_| members.close.is_empty());
        let mut marks = opened
            .chain([&members.close])
            .chain(&members.closed)
            .chain(next);
        marks.any(|mark| matches!(mark.first(), Some(Symbol::Token(_))))
    }

    /// Every way in which the first call can start.
    pub fn starts(&self) -> Vec<Pattern> {
        let heads = self.tools.iter().flat_map(|named| &named.heads);
        heads.map(|head| [&self.open[..], head].concat()).collect()
    }

    /// Reads a whole call from the start of `text`, and returns what follows it too. Nothing
    /// follows a text that `is_last`.
    pub fn read<'a>(
        &self,
        text: &'a [Symbol],
        first: bool,
        is_last: bool,
    ) -> Option<(&Tool, Value, &'a [Symbol])> {
        let before = if first {
            &self.open
        } else {
            self.separator.as_ref()?
        };
        let text = after(before, text)?;
        self.tools.iter().find_map(|Named { tool, heads, tails }| {
            let text = heads.iter().find_map(|head| after(head, text))?;
            let reader = arguments::Reader {
                schema: &tool.schema,
                tails,
                is_last,
            };
            let (arguments, rest) = reader.read(&self.notation, text)?;
            Some((tool, arguments, rest))
        })
    }

    /// Whether a call could end in `text`. Asking first keeps a long call from being read often.
    pub fn may_end_in(&self, text: &[Symbol]) -> bool {
        let mut tails = self.tools.iter().flat_map(|named| &named.tails);
        tails.any(|tail| text.contains(tail.last().unwrap_or(&Symbol::Byte(b'}'))))
    }
}
