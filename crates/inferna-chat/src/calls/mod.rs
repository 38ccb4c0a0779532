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
use crate::lexicon::{Lexicon, Match, NAME, Symbol, after, compare};
use crate::tools::Tool;

type Pattern = Vec<Symbol>;

/// Any of the heads goes with any of the tails.
#[derive(Debug)]
struct Form {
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
    pub cues: Vec<Cue>,
    opens: Vec<Pattern>,
    separator: Option<Pattern>,
    close: Pattern,
    tools: Vec<(Tool, Vec<Form>)>,
}

impl Patterns {
    pub fn new(syntax: &Syntax, lexicon: &Lexicon, tools: &[Tool]) -> Self {
        let forms = |tool: &Tool| {
            let patterns = |markup: &[String]| {
                Vec::from_iter(
                    markup
                        .iter()
                        .map(|markup| lexicon.pattern(&markup.replace(NAME, &tool.name))),
                )
            };
            let other = syntax.other_form.iter().map(|form| form.split_at(1));
            let forms = [(&syntax.heads[..], &syntax.tails[..])]
                .into_iter()
                .chain(other);
            let forms = forms.map(|(heads, tails)| Form {
                heads: patterns(heads),
                tails: patterns(tails),
            });
            (tool.clone(), forms.collect())
        };
        let triggers = || [&syntax.trigger].into_iter().chain(&syntax.other_trigger);
        let cue = |trigger: &String| {
            let text = syntax.after_text.as_ref()?;
            let start = match text.gap.is_empty() {
                true => trigger.clone(),
                false => syntax.fixed_start(),
            };
            let gap = lexicon.pattern(&text.gap);
            Some(Cue {
                open: lexicon.pattern(&text.open),
                gap: gap.len(),
                markup: [gap, lexicon.pattern(&start)].concat(),
            })
        };
        let open =
            |trigger: &String| lexicon.pattern(&syntax.open.replacen(&syntax.trigger, trigger, 1));
        Self {
            notation: syntax.notation.map(|mark| lexicon.pattern(mark)),
            lead: lexicon.pattern(&syntax.lead),
            trigger: lexicon.pattern(&syntax.trigger),
            cues: triggers().filter_map(cue).collect(),
            opens: triggers().map(open).collect(),
            separator: syntax.separator.as_ref().map(|text| lexicon.pattern(text)),
            close: lexicon.pattern(&syntax.close),
            tools: tools.iter().map(forms).collect(),
        }
    }

    fn forms(&self) -> impl Iterator<Item = (&Tool, &Form)> {
        let tools = self.tools.iter();
        tools.flat_map(|(tool, forms)| forms.iter().map(move |form| (tool, form)))
    }

    /// Whether a token may come straight after a member's key or its value.
    fn has_token_after_value(&self) -> bool {
        let Notation::Members(members) = &self.notation else {
            return false;
        };
        let opened = members.opened.iter().map(|(_, opened)| opened);
        let tails = self.forms().flat_map(|(_, form)| &form.tails);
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
        let heads = self.forms().flat_map(|(_, form)| &form.heads);
        let starts =
            heads.flat_map(|head| self.opens.iter().map(|open| [&open[..], head].concat()));
        starts.collect()
    }

    /// Reads a whole call from the start of `text`, and returns what follows it too. Nothing
    /// follows a text that `is_last`.
    pub fn read<'a>(
        &self,
        text: &'a [Symbol],
        first: bool,
        is_last: bool,
    ) -> Option<(&Tool, Value, &'a [Symbol])> {
        let text = self.after_opening(text, first)?;
        self.forms().find_map(|(tool, Form { heads, tails })| {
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

    fn after_opening<'a>(&self, text: &'a [Symbol], first: bool) -> Option<&'a [Symbol]> {
        match first {
            true => self.opens.iter().find_map(|open| after(open, text)),
            false => after(self.separator.as_ref()?, text),
        }
    }

    /// The tool of the call that `text` starts with, once it can be no other, and as much of its
    /// arguments' JSON as is settled.
    pub fn read_start(&self, text: &[Symbol], first: bool) -> Option<(&Tool, String)> {
        let text = self.after_opening(text, first)?;
        let mut found = Vec::new();
        for (tool, form) in self.forms() {
            for head in &form.heads {
                match compare(head, text) {
                    Match::Whole(len) => found.push((len, tool, form)),
                    Match::Partial => return None,
                    Match::No => {}
                }
            }
        }
        // One name may start another, and some forms have the name last.
        let &(len, tool, Form { tails, .. }) = found.iter().max_by_key(|(len, ..)| len)?;
        let reader = arguments::Reader {
            schema: &tool.schema,
            tails,
            is_last: false,
        };
        let mut rivals = found.iter().filter(|(other, ..)| *other == len);
        rivals
            .all(|(_, other, _)| other.name == tool.name)
            .then(|| (tool, reader.settled(&self.notation, &text[len..])))
    }

    /// Whether a call could end in `text`. Asking first keeps a long call from being read often.
    pub fn may_end_in(&self, text: &[Symbol]) -> bool {
        let mut tails = self.forms().flat_map(|(_, form)| &form.tails);
        tails.any(|tail| text.contains(tail.last().unwrap_or(&Symbol::Byte(b'}'))))
    }
}
