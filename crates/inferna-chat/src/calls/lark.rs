//! Writes the Lark grammar that holds a reply to its tools.

use inferna_core::{Error, Result};
use inferna_grammar::{self as grammar, Lark, Mark, Regex};

use super::Patterns;
use super::syntax::Notation;
use crate::lexicon::{Symbol, leading_bytes};
use crate::tools::Tool;

/// What a reply may be.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Scope<'a> {
    Calls,
    /// Also text, which starts with these symbols.
    CallsOrText(&'a [Symbol]),
    Text(&'a [Symbol]),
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
    if let Scope::Text(opening) | Scope::CallsOrText(opening) = scope {
        let text = [writer.symbols(opening), vec![writer.text(opening)]];
        writer.lark.add(start, &text.concat());
    }
    let lead = match scope {
        Scope::Text(_) => return Ok(writer.lark.grammar(start)),
        Scope::CallsOrText(_) if !patterns.trigger.is_empty() => {
            let (anything, trigger) = (
                writer.lark.regexes.anything(),
                writer.mark(&patterns.trigger),
            );
            writer.lark.until(anything, &trigger)
        }
        _ => writer.symbols(&patterns.trigger),
    };
    let calls = [lead, writer.calls()?];
    writer.lark.add(start, &calls.concat());
    Ok(writer.lark.grammar(start))
}

fn leading_text(symbols: &[Symbol]) -> String {
    String::from_utf8_lossy(&leading_bytes(symbols)).into_owned()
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
            Symbol::Any => grammar::Symbol::Terminal(self.lark.regexes.parse("[a-zA-Z0-9]")),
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

    /// Free text in which no call starts. Text cannot spell a token.
    fn text(&mut self, opening: &[Symbol]) -> grammar::Symbol {
        let regexes = &mut self.lark.regexes;
        let anything = regexes.anything();
        let (lead, starts) = match &self.patterns.trigger[..] {
            _ if !opening.is_empty() => (Regex::NO_MATCH, Vec::new()),
            [] => (regexes.parse(r"\s*"), self.patterns.starts()),
            trigger => (anything, vec![trigger.into()]),
        };
        let as_text = starts
            .iter()
            .filter(|start| start.iter().all(|symbol| symbol.byte().is_some()));
        let starts = Vec::from_iter(as_text.map(|start| regexes.literal(&leading_text(start))));
        let starts = regexes.or(&starts);
        let banned = regexes.concat(&[lead, starts, anything]);
        grammar::Symbol::Terminal(regexes.except(anything, banned))
    }

    /// Calls, without their trigger.
    fn calls(&mut self) -> Result<Vec<grammar::Symbol>> {
        let patterns = self.patterns;
        let notation = match (patterns.notation, &patterns.marks[..]) {
            (Notation::Gemma, [quote]) => grammar::Notation::Gemma {
                quote: self.mark(quote),
            },
            (Notation::Xml, [open, opened, close, closed]) => {
                let [open, opened, close, closed] =
                    [open, opened, close, closed].map(|mark| self.mark(mark));
                grammar::Notation::Xml {
                    open,
                    opened,
                    close,
                    closed,
                }
            }
            _ => grammar::Notation::Json,
        };
        let tails = Vec::from_iter(patterns.tails.iter().map(|tail| self.symbols(tail)));
        let (tail, first, later) = (
            self.lark.any_of(tails),
            self.lark.declare(),
            self.lark.declare(),
        );
        for (index, (tool, heads)) in patterns.heads.iter().enumerate() {
            let arguments = self.arguments(tool, &notation, patterns.heads.len() - index)?;
            for head in heads {
                let gap = patterns.separator.as_ref().filter(|_| self.parallel);
                let starts = [
                    Some((first, &patterns.open, patterns.trigger.len())),
                    gap.map(|gap| (later, gap, 0)),
                ];
                for (rule, lead, skipped) in starts.into_iter().flatten() {
                    let call = [
                        self.symbols(&[&lead[..], head].concat()[skipped..]),
                        vec![arguments, tail],
                    ];
                    self.lark.add(rule, &call.concat());
                }
            }
        }
        let calls = vec![first, self.lark.repeat(&[later], 0, None)];
        Ok([calls, self.symbols(&patterns.close)].concat())
    }

    fn arguments(
        &mut self,
        tool: &Tool,
        notation: &grammar::Notation,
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
