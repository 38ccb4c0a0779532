//! A grammar that is being written, and its text in Lark.

mod regexes;
mod source;

use std::collections::HashSet;
use std::fmt::Write;

use inferna_core::Token;

pub use self::regexes::{Regex, Regexes};
pub(crate) use self::source::prepare;

/// A symbol costs llguidance about as much as this much work on regular expressions.
const WORK_PER_SYMBOL: u64 = 25;

/// A part of a rule.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Symbol {
    Rule(usize),
    Terminal(Regex),
    Token(Token),
}

/// Markup: text, and what follows from its first token on.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub struct Mark {
    pub text: String,
    pub rest: Vec<Symbol>,
}

struct Production {
    rule: usize,
    symbols: Vec<Symbol>,
    /// Lark that follows the last symbol.
    suffix: String,
    /// How many of the symbols that it needs are not known to match anything.
    missing: usize,
}

#[derive(Default)]
struct Rule {
    productions: Vec<usize>,
    productive: bool,
    /// The productions that wait for it to be.
    waiting: Vec<usize>,
    parametric: bool,
}

/// A grammar. What could never be finished is left out of its text, so a reply meets no dead end.
#[derive(Default)]
pub struct Lark {
    /// Its terminals.
    pub regexes: Regexes,
    rules: Vec<Rule>,
    productions: Vec<Production>,
    symbols: usize,
    /// Work that left no trace in it.
    pub(crate) overhead: u64,
    /// The rule for any value at all, which all its schemas share.
    pub(crate) any_value: Option<Symbol>,
    never_forces: bool,
}

fn count(count: u64) -> u32 {
    count.min(1 << 30) as u32
}

fn times(least: u32, most: Option<u32>) -> String {
    format!(
        "{{{least},{}}}",
        most.map_or_else(String::new, |most| most.to_string())
    )
}

impl Lark {
    pub(crate) fn with(regexes: Regexes) -> Self {
        Self {
            regexes,
            ..Self::default()
        }
    }

    /// What it has cost so far, and will cost llguidance.
    pub(crate) fn work(&self) -> u64 {
        self.regexes.work() + self.symbols as u64 * WORK_PER_SYMBOL + self.overhead
    }

    pub(crate) fn symbols(&self) -> usize {
        self.symbols
    }

    /// A rule with no productions yet.
    pub fn declare(&mut self) -> Symbol {
        self.rules.push(Rule::default());
        Symbol::Rule(self.rules.len() - 1)
    }

    pub(crate) fn declare_productive(&mut self) -> Symbol {
        self.rules.push(Rule {
            productive: true,
            ..Rule::default()
        });
        Symbol::Rule(self.rules.len() - 1)
    }

    /// Gives a rule another production.
    pub fn add(&mut self, rule: Symbol, symbols: &[Symbol]) {
        self.add_with(rule, symbols, String::new(), symbols);
    }

    /// It is kept only if all of `needs` can match.
    pub(crate) fn add_with(
        &mut self,
        rule: Symbol,
        symbols: &[Symbol],
        suffix: String,
        needs: &[Symbol],
    ) {
        let Symbol::Rule(rule) = rule else {
            unreachable!("only a rule has productions")
        };
        let index = self.productions.len();
        let missing: Vec<_> = needs
            .iter()
            .filter(|&&symbol| !self.is_productive(symbol))
            .collect();
        for symbol in &missing {
            if let Symbol::Rule(needed) = symbol {
                self.rules[*needed].waiting.push(index);
            }
        }
        self.symbols += symbols.len().max(1);
        self.rules[rule].productions.push(index);
        self.productions.push(Production {
            rule,
            symbols: symbols.into(),
            suffix,
            missing: missing.len(),
        });
        let mut proved = Vec::from_iter(missing.is_empty().then_some(rule));
        while let Some(rule) = proved.pop() {
            self.rules[rule].productive = true;
            for index in std::mem::take(&mut self.rules[rule].waiting) {
                let production = &mut self.productions[index];
                production.missing -= 1;
                proved.extend((production.missing == 0).then_some(production.rule));
            }
        }
    }

    pub(crate) fn is_productive(&self, symbol: Symbol) -> bool {
        match symbol {
            Symbol::Rule(rule) => self.rules[rule].productive,
            other => other != Symbol::Terminal(Regex::NO_MATCH),
        }
    }

    /// The rules that keep this one from matching anything, nearest first.
    pub(crate) fn blockers(&self, symbol: Symbol) -> Vec<Symbol> {
        let (mut found, mut seen) = (vec![symbol], HashSet::from([symbol]));
        let mut next = 0;
        while let Some(&Symbol::Rule(rule)) = found.get(next) {
            let productions = self.rules[rule].productions.iter();
            let symbols = productions.flat_map(|&index| &self.productions[index].symbols);
            let rules = symbols.filter(|symbol| matches!(symbol, Symbol::Rule(_)));
            found.extend(rules.filter(|&&rule| !self.is_productive(rule) && seen.insert(rule)));
            next += 1;
        }
        found
    }

    /// Matches this text.
    pub fn text(&mut self, text: &str) -> Symbol {
        Symbol::Terminal(self.regexes.literal(text))
    }

    /// Matches any of these sequences.
    pub fn any_of<S: AsRef<[Symbol]>>(&mut self, options: impl IntoIterator<Item = S>) -> Symbol {
        let rule = self.declare();
        for symbols in options {
            self.add(rule, symbols.as_ref());
        }
        rule
    }

    /// Matches these in turn.
    pub fn sequence(&mut self, symbols: &[Symbol]) -> Symbol {
        match symbols {
            [only] => *only,
            _ => self.any_of([symbols]),
        }
    }

    /// Matches these in turn, a number of times.
    pub fn repeat(&mut self, symbols: &[Symbol], least: u64, most: Option<u64>) -> Symbol {
        let (part, rule) = ([self.sequence(symbols)], self.declare());
        if least == 0 {
            self.add(rule, &[]);
        }
        if most.is_none_or(|most| most >= least.max(1)) {
            // llguidance takes about 16 symbols for each doubling of a count.
            self.symbols += 16 * most.unwrap_or(least).clamp(1, 1 << 30).ilog2() as usize;
            self.add_with(
                rule,
                &part,
                times(count(least.max(1)), most.map(count)),
                &part,
            );
        }
        rule
    }

    /// Matches members in any order, with `separator` between them, and then `close`. Each of `once`,
    /// of which there are up to 64, comes once at most, and the first `required` must. `extra`
    /// comes any number of times, and `counts` bounds only the others.
    pub(crate) fn unordered(
        &mut self,
        members: &Unordered<'_>,
        separator: Symbol,
        close: Symbol,
    ) -> Symbol {
        let Unordered {
            once,
            required,
            extra,
            counts: (least, most),
        } = *members;
        let [start, first, after] = [(); 3].map(|()| self.declare());
        let room = most
            .filter(|&most| most < 64)
            .map(|most| format!("bit_count_lt(_, {most})"));
        for (rule, lead) in [(first, None), (after, Some(separator))] {
            if let Symbol::Rule(rule) = rule {
                self.rules[rule].parametric = true;
            }
            let listed = once.iter().enumerate().map(|(bit, &member)| match &room {
                Some(room) => (
                    member,
                    format!("::set_bit({bit}) %if and(bit_clear({bit}), {room})"),
                ),
                None => (member, format!("::set_bit({bit}) %if bit_clear({bit})")),
            });
            for (member, suffix) in listed.chain(extra.map(|extra| (extra, "::_".into()))) {
                self.add_with(
                    rule,
                    &Vec::from_iter(lead.into_iter().chain([member, after])),
                    suffix,
                    &[member],
                );
            }
        }
        let enough = format!("bit_count_ge(_, {})", least.min(63));
        let whole = match required {
            0 => format!(" %if {enough}"),
            _ => format!(" %if and({enough}, is_ones([0:{required}]))"),
        };
        self.add_with(after, &[close], whole, &[]);
        if most != Some(0) && (extra.is_some() || least <= once.len() as u64) {
            let needs = [&once[..required], &[first]].concat();
            self.add_with(start, &[first], "::0x0".into(), &needs);
        }
        if required == 0 && least == 0 {
            self.add(start, &[close]);
        }
        start
    }

    /// The mark as symbols.
    pub fn mark(&mut self, mark: &Mark) -> Vec<Symbol> {
        [&[self.text(&mark.text)], &mark.rest[..]].concat()
    }

    /// As `text_until`, for a value, which may come to an end of its own.
    pub(crate) fn until(&mut self, body: Regex, end: &Mark) -> Vec<Symbol> {
        if end.text.is_empty() && self.regexes.has_intersection(body) {
            self.forbid_forcing();
        }
        self.text_until(body, end)
    }

    /// Text that matches `body`, and then the first `end`. Text cannot spell a token.
    pub fn text_until(&mut self, body: Regex, end: &Mark) -> Vec<Symbol> {
        let body = match end.rest.is_empty() {
            true => self.regexes.without(body, &end.text),
            false => body,
        };
        let text = self.regexes.literal(&end.text);
        [
            &[Symbol::Terminal(self.regexes.concat(&[body, text]))],
            &end.rest[..],
        ]
        .concat()
    }

    /// Turns jump-forward decoding off, for a grammar in which only a token may follow a value.
    /// llguidance cannot always tell that an intersection has ended, and then fails an assertion.
    pub fn forbid_forcing(&mut self) {
        self.never_forces = true;
    }

    /// What the grammar's text calls it.
    pub fn name(&self, symbol: Symbol) -> String {
        match symbol {
            Symbol::Rule(rule) => format!("r{rule}"),
            Symbol::Terminal(regex) => self.regexes.name(regex),
            Symbol::Token(token) => format!("<[{token}]>"),
        }
    }

    /// The text of a grammar that starts here.
    pub fn grammar(&self, start: Symbol) -> String {
        let options = if self.never_forces {
            "%llguidance {\"no_forcing\": true}\n"
        } else {
            ""
        };
        format!(
            "{options}start: {}\n{}",
            self.name(start),
            self.definitions(&[start])
        )
    }

    /// The text that defines these symbols.
    pub fn definitions(&self, symbols: &[Symbol]) -> String {
        let (mut out, mut terminals) = (String::new(), Vec::new());
        let (mut pending, mut seen) = (symbols.to_vec(), HashSet::new());
        while let Some(symbol) = pending.pop() {
            match symbol {
                Symbol::Rule(rule) if seen.insert(rule) => {
                    let Rule {
                        productions,
                        parametric,
                        ..
                    } = &self.rules[rule];
                    let productions = productions.iter().map(|&index| &self.productions[index]);
                    let kept = productions.filter(|production| production.missing == 0);
                    let options: Vec<_> = kept
                        .inspect(|production| pending.extend(&production.symbols))
                        .map(|production| self.spell(production))
                        .collect();
                    let body = match options.is_empty() {
                        true => r"/[^\s\S]/".into(),
                        false => options.join(" | "),
                    };
                    let _ = writeln!(
                        out,
                        "r{rule}{}: {body}",
                        if *parametric { "::_ " } else { "" }
                    );
                }
                Symbol::Terminal(regex) => terminals.push(regex),
                _ => {}
            }
        }
        self.regexes.write(terminals, &mut out);
        out
    }

    fn spell(&self, production: &Production) -> String {
        let names = production.symbols.iter().map(|&symbol| self.name(symbol));
        match Vec::from_iter(names).join(" ") + &production.suffix {
            text if text.is_empty() => r#""""#.into(),
            text => text,
        }
    }
}

/// What [`Lark::unordered`] matches.
pub(crate) struct Unordered<'a> {
    pub once: &'a [Symbol],
    pub required: usize,
    pub extra: Option<Symbol>,
    pub counts: (u64, Option<u64>),
}
