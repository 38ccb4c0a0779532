//! Writes the Lark grammar that holds a reply to its tools.

use inferna_core::{Error, Result};
use inferna_grammar::{self as grammar, Lark, Mark, Notation, Regex};

use super::{Form, Patterns};
use crate::lexicon::{Symbol, leading_text, spaces};
use crate::tools::Tool;

/// Of the white space that a template puts before calls, a model may leave out this much.
const MAX_LEADING_SPACES: usize = 4;

/// The markup around an answer's text.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Answer<'a> {
    pub open: &'a [Symbol],
    pub close: &'a [Symbol],
}

/// What a reply may be.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Scope<'a> {
    Calls,
    CallsOrText(Answer<'a>),
    Text(Answer<'a>),
}

/// Unless it `holds_arguments`, they are left to the check of each call.
pub(crate) fn grammar(
    patterns: &Patterns,
    scope: Scope<'_>,
    parallel: bool,
    holds_arguments: bool,
) -> Result<String> {
    let mut writer = Writer {
        patterns,
        lark: Lark::default(),
        parallel,
        holds_arguments,
    };
    let start = writer.lark.declare();
    if let Scope::Text(answer) | Scope::CallsOrText(answer) = scope {
        writer.add_text(start, answer);
    }
    if !matches!(scope, Scope::Text(_)) {
        writer.add_calls(start, matches!(scope, Scope::CallsOrText(_)))?;
    }
    Ok(writer.lark.grammar(start))
}

fn is_text(pattern: &[Symbol]) -> bool {
    pattern.iter().all(|symbol| symbol.byte().is_some())
}

struct Writer<'a> {
    patterns: &'a Patterns,
    lark: Lark,
    parallel: bool,
    holds_arguments: bool,
}

impl Writer<'_> {
    fn symbols(&mut self, pattern: &[Symbol]) -> Vec<grammar::Symbol> {
        let runs = pattern.chunk_by(|a, b| a.byte().and(b.byte()).is_some());
        let symbol = |run: &[Symbol]| match run[0] {
            Symbol::Byte(_) => self.lark.text(&leading_text(run)),
            Symbol::Token(token) => grammar::Symbol::Token(token),
            Symbol::Id => grammar::Symbol::Terminal(self.lark.regexes.parse("[a-zA-Z0-9_-]{1,40}")),
            Symbol::Index => grammar::Symbol::Terminal(self.lark.regexes.parse("[0-9]{1,4}")),
        };
        runs.map(symbol).collect()
    }

    fn mark(&mut self, pattern: &[Symbol]) -> Mark {
        let text = leading_text(pattern);
        Mark {
            rest: self.symbols(&pattern[text.len()..]),
            text,
        }
    }

    /// Text with no cue in it. Text cannot spell a token.
    fn uncued_text(&mut self) -> Regex {
        let regexes = &mut self.lark.regexes;
        let cues = self.patterns.cues.iter().filter(|cue| is_text(&cue.markup));
        let anything = regexes.anything();
        cues.fold(anything, |text, cue| {
            regexes.without(text, &leading_text(&cue.markup))
        })
    }

    /// Free text in which no call starts.
    fn add_text(&mut self, start: grammar::Symbol, answer: Answer<'_>) {
        let mut text = self.uncued_text();
        let (patterns, regexes) = (self.patterns, &mut self.lark.regexes);
        if answer.open.is_empty() && patterns.cues.iter().all(|cue| cue.gap > 0) {
            let starts = patterns.starts().into_iter().filter(|start| is_text(start));
            let starts = Vec::from_iter(starts.map(|start| regexes.literal(&leading_text(&start))));
            let banned = [
                regexes.parse(r"\s*"),
                regexes.or(&starts),
                regexes.anything(),
            ];
            let banned = regexes.concat(&banned);
            text = regexes.except(text, banned);
        }
        let open = self.symbols(answer.open);
        self.lark.add(
            start,
            &[&open[..], &[grammar::Symbol::Terminal(text)]].concat(),
        );
        if !is_text(answer.close) {
            let close = self.mark(answer.close);
            let closed = [open, self.lark.text_until(text, &close)];
            self.lark.add(start, &closed.concat());
        }
    }

    fn add_calls(&mut self, start: grammar::Symbol, after_text: bool) -> Result<()> {
        let patterns = self.patterns;
        let cues = if after_text { &patterns.cues[..] } else { &[] };
        let [first, later] = [(); 2].map(|()| self.lark.declare());
        // Each head is one lexeme with what comes before it, since the lexer does not go back.
        let mut starts = Vec::new();
        if cues.iter().all(|cue| cue.gap > 0 || !cue.open.is_empty()) {
            let blank = spaces(patterns.lead.iter());
            for lead in (0..=blank.min(MAX_LEADING_SPACES)).map(|from| &patterns.lead[from..]) {
                starts.extend(
                    patterns
                        .opens
                        .iter()
                        .map(|open| (first, [lead, open].concat(), &[][..])),
                );
            }
        }
        for (cue, open) in cues.iter().zip(&patterns.opens) {
            let (text, end, cued) = (
                self.uncued_text(),
                self.mark(&cue.markup),
                self.lark.declare(),
            );
            let text = [
                self.symbols(&cue.open),
                self.lark.text_until(text, &end),
                vec![cued],
            ];
            self.lark.add(first, &text.concat());
            starts.push((cued, open.clone(), &cue.markup[cue.gap..]));
        }
        starts.extend(
            patterns
                .separator
                .clone()
                .filter(|_| self.parallel)
                .map(|gap| (later, gap, &[][..])),
        );

        if patterns.has_token_after_value() {
            self.lark.forbid_forcing();
        }
        let notation = patterns.notation.map(|mark| self.mark(mark));
        for (index, (tool, forms)) in patterns.tools.iter().enumerate() {
            let arguments = self.arguments(tool, &notation, patterns.tools.len() - index)?;
            for Form { heads, tails } in forms {
                let tails = Vec::from_iter(tails.iter().map(|tail| self.symbols(tail)));
                let rest = [arguments, self.lark.any_of(tails)];
                for (rule, before, written) in &starts {
                    let whole = heads.iter().map(|head| [&before[..], head].concat());
                    for start in whole.filter(|start| start.starts_with(written)) {
                        let head = self.symbols(&start[written.len()..]);
                        self.lark.add(*rule, &[&head[..], &rest].concat());
                    }
                }
            }
        }
        let calls = [first, self.lark.repeat(&[later], 0, None)];
        let blank = spaces(patterns.close.iter().rev());
        for left_out in if blank == 0 { vec![0] } else { vec![0, blank] } {
            let close = self.symbols(&patterns.close[..patterns.close.len() - left_out]);
            self.lark.add(start, &[&calls[..], &close].concat());
        }
        Ok(())
    }

    fn arguments(
        &mut self,
        tool: &Tool,
        notation: &Notation,
        tools_left: usize,
    ) -> Result<grammar::Symbol> {
        if self.holds_arguments {
            match self.lark.arguments(&tool.schema, notation, tools_left) {
                Ok(arguments) => return Ok(arguments.whole),
                Err(fault) => tool
                    .tolerate(&fault)
                    .map_err(|reason| Error::argument("tools", reason))?,
            }
        }
        Ok(self.lark.any_arguments(notation))
    }
}
