//! A schema's `pattern`, as a regular expression for the whole text.
//!
//! An anchor or a look-ahead restricts all the text that follows it, so a pattern is converted from
//! its end, and each part is given the rest.

use fancy_regex::{Assertion, Expr, LookAround};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use super::Quoting;
use crate::lark::{Regex, Regexes};

/// For one pattern.
const MAX_WORK: u64 = 300_000;

pub(crate) struct Search {
    pub regex: Regex,
    pub is_exact: bool,
}

struct Converter<'a> {
    regexes: &'a mut Regexes,
    quoting: Quoting,
    anything: Regex,
    is_exact: bool,
    limit: u64,
}

/// The texts in which a pattern finds a match. It is one that has been translated.
pub(crate) fn search(regexes: &mut Regexes, pattern: &str, quoting: Quoting) -> Search {
    let anything = quoting.text(regexes, 0, None);
    let Ok(tree) = Expr::parse_tree(pattern) else {
        return Search {
            regex: anything,
            is_exact: false,
        };
    };
    let limit = regexes.work() + MAX_WORK;
    let mut this = Converter {
        regexes,
        quoting,
        anything,
        is_exact: true,
        limit,
    };
    let has = |found: fn(&Expr) -> bool| tree.expr.has_descendant_or_self(found);
    let (mut before, mut after) = (quoting.text(this.regexes, 1, None), anything);
    // A word boundary is usually at an end of the pattern, where this honours it.
    if has(|expr| matches!(expr, Expr::Assertion(Assertion::WordBoundary))) {
        let gap = this.class(r"[\x00-\x2f:-@\[-^`{-\x7f]", false);
        let ending = this.regexes.concat(&[gap, anything]);
        (before, after) = (
            this.regexes.concat(&[anything, gap]),
            this.regexes.repeat(ending, 0, Some(1)),
        );
    }
    let later = this.convert(&tree.expr, after, Some(false));
    let regex = match has(is_start) {
        true => {
            let options = [
                this.convert(&tree.expr, after, Some(true)),
                this.regexes.concat(&[before, later]),
            ];
            this.regexes.or(&options)
        }
        false => {
            let before = if after == anything {
                anything
            } else {
                this.regexes.repeat(before, 0, Some(1))
            };
            this.regexes.concat(&[before, later])
        }
    };
    match this.regexes.work() > limit {
        true => Search {
            regex: anything,
            is_exact: false,
        },
        false => Search {
            regex,
            is_exact: this.is_exact,
        },
    }
}

fn is_start(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::Assertion(Assertion::StartText | Assertion::StartLine { .. })
    )
}

fn is_assertion(expr: &Expr) -> bool {
    matches!(expr, Expr::Assertion(_) | Expr::LookAround(..))
}

/// Whether it can match no text.
fn is_nullable(expr: &Expr) -> bool {
    match expr {
        Expr::Any { .. } | Expr::Literal { .. } | Expr::Delegate { .. } => false,
        Expr::Concat(parts) => parts.iter().all(is_nullable),
        Expr::Alt(options) => options.iter().any(is_nullable),
        Expr::Group(inner) => is_nullable(inner),
        Expr::Repeat { child, lo, .. } => *lo == 0 || is_nullable(child),
        _ => true,
    }
}

impl Converter<'_> {
    fn inexact(&mut self, regex: Regex) -> Regex {
        self.is_exact = false;
        regex
    }

    /// `expr` and then `rest`. `at_start` is whether no text comes before, if that is known.
    fn convert(&mut self, expr: &Expr, rest: Regex, at_start: Option<bool>) -> Regex {
        if rest == Regex::NO_MATCH || self.regexes.work() > self.limit {
            return rest;
        }
        match expr {
            Expr::Assertion(Assertion::StartText) if at_start == Some(true) => rest,
            Expr::Assertion(Assertion::StartText) if at_start == Some(false) => Regex::NO_MATCH,
            Expr::Assertion(Assertion::StartLine { .. }) if at_start == Some(false) => {
                self.inexact(Regex::NO_MATCH)
            }
            Expr::Assertion(end @ (Assertion::EndText | Assertion::EndLine { .. })) => {
                self.is_exact &= *end == Assertion::EndText;
                self.regexes.and(&[rest, Regex::EMPTY_STRING])
            }
            Expr::LookAround(inner, LookAround::LookAhead) => {
                let ahead = self.convert(inner, self.anything, at_start);
                self.regexes.and(&[rest, ahead])
            }
            Expr::LookAround(inner, LookAround::LookAheadNeg) => {
                let was_exact = std::mem::replace(&mut self.is_exact, true);
                let ahead = self.convert(inner, self.anything, at_start);
                let regex = if self.is_exact {
                    self.regexes.except(rest, ahead)
                } else {
                    rest
                };
                self.is_exact &= was_exact;
                regex
            }
            _ if is_assertion(expr) => self.inexact(rest),
            _ if !expr.has_descendant(is_assertion) => self.then(std::slice::from_ref(expr), rest),
            Expr::Group(inner) => self.convert(inner, rest, at_start),
            Expr::Alt(options) => {
                let options = Vec::from_iter(
                    options
                        .iter()
                        .map(|option| self.convert(option, rest, at_start)),
                );
                self.regexes.or(&options)
            }
            Expr::Repeat {
                child,
                lo: 0,
                hi: 1,
                ..
            } => {
                let once = self.convert(child, rest, at_start);
                self.regexes.or(&[once, rest])
            }
            Expr::Concat(parts) => self.convert_all(parts, rest, at_start),
            _ => self.then(std::slice::from_ref(expr), rest),
        }
    }

    fn convert_all(
        &mut self,
        parts: &[Expr],
        mut rest: Regex,
        mut at_start: Option<bool>,
    ) -> Regex {
        if at_start == Some(false) && parts.first() == Some(&Expr::Assertion(Assertion::StartText))
        {
            return Regex::NO_MATCH;
        }
        let is_plain = |expr: &Expr| !expr.has_descendant_or_self(is_assertion);
        let mut runs = Vec::new();
        for run in parts.chunk_by(|a, b| is_plain(a) && is_plain(b)) {
            runs.push((run, at_start));
            at_start = match at_start {
                _ if run.iter().all(is_assertion) => at_start,
                Some(true) | None if run.iter().all(is_nullable) => None,
                _ => Some(false),
            };
        }
        for (run, at_start) in runs.into_iter().rev() {
            rest = match run {
                [only] => self.convert(only, rest, at_start),
                _ => self.then(run, rest),
            };
        }
        rest
    }

    fn then(&mut self, parts: &[Expr], rest: Regex) -> Regex {
        let parts = Vec::from_iter(parts.iter().map(|part| self.plain(part)).chain([rest]));
        self.regexes.concat(&parts)
    }

    /// Without any assertions in it.
    fn plain(&mut self, expr: &Expr) -> Regex {
        match expr {
            _ if self.regexes.work() > self.limit => self.anything,
            Expr::Empty => Regex::EMPTY_STRING,
            Expr::Any { newline: true, .. } => self.class("(?s:.)", false),
            Expr::Any { .. } => self.class(r"[^\n\r\x{2028}\x{2029}]", false),
            Expr::Literal { val, casei: false } => self.quoting.literal(self.regexes, val),
            Expr::Literal { val, .. } => {
                let letters = Vec::from_iter(
                    val.chars()
                        .map(|c| self.class(&format!(r"\x{{{:x}}}", c as u32), true)),
                );
                self.regexes.concat(&letters)
            }
            Expr::Delegate { inner, casei } => self.class(inner, *casei),
            Expr::Group(inner) => self.plain(inner),
            Expr::Concat(parts) => self.then(parts, Regex::EMPTY_STRING),
            Expr::Alt(options) => {
                let options = Vec::from_iter(options.iter().map(|option| self.plain(option)));
                self.regexes.or(&options)
            }
            Expr::Repeat { child, lo, hi, .. } => {
                let child = self.plain(child);
                self.regexes
                    .repeat(child, *lo as u64, (*hi != usize::MAX).then_some(*hi as u64))
            }
            Expr::AtomicGroup(inner) => {
                let inner = self.plain(inner);
                self.inexact(inner)
            }
            _ if is_assertion(expr) => self.inexact(Regex::EMPTY_STRING),
            _ => self.inexact(self.anything),
        }
    }

    /// A pattern for one character.
    fn class(&mut self, pattern: &str, ignores_case: bool) -> Regex {
        let parsed = regex_syntax::ParserBuilder::new()
            .case_insensitive(ignores_case)
            .build()
            .parse(pattern);
        let class = match parsed.map(|hir| hir.into_kind()) {
            Ok(HirKind::Class(Class::Unicode(class))) => class,
            Ok(HirKind::Class(Class::Bytes(class))) => {
                class.to_unicode_class().unwrap_or_else(ClassUnicode::empty)
            }
            Ok(HirKind::Literal(text)) => ClassUnicode::new(
                String::from_utf8_lossy(&text.0)
                    .chars()
                    .map(|c| ClassUnicodeRange::new(c, c)),
            ),
            _ => return self.inexact(self.anything),
        };
        self.quoting.class(self.regexes, &class)
    }
}
