//! The terminals of a grammar that is being written. Each is also built as llguidance will build
//! it, which tells whether it can match, and what it costs.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use llguidance::derivre::raw::{ExprSet, RelevanceCache};
use llguidance::derivre::{AlphabetInfo, ExprRef};
use regex_syntax::hir::ClassUnicode;

use crate::limits::Derivatives;

/// A regular expression. Two that were built alike are equal.
pub type Regex = ExprRef;

/// What it may cost to find whether one expression matches anything.
const FUEL: u64 = 100_000;
/// A literal up to this size is written where it is used.
const MAX_INLINE: usize = 80;

/// Builds regular expressions.
pub struct Regexes {
    set: ExprSet,
    relevance: RelevanceCache,
    derivatives: Derivatives,
    parsed: HashMap<String, Regex>,
    /// Each one in Lark, and those that that names.
    spelled: HashMap<Regex, (String, Vec<Regex>)>,
    written: usize,
}

impl Default for Regexes {
    fn default() -> Self {
        let constants = [
            (Regex::EMPTY_STRING, r#""""#),
            (Regex::NO_MATCH, r"/[^\s\S]/"),
            (Regex::ANY_BYTE_STRING, r"~/[^\s\S]/"),
        ];
        Self {
            // As llguidance leaves its own before it takes derivatives, which the making of tries
            // can panic on.
            set: AlphabetInfo::from_exprset(ExprSet::new(256), &[Regex::EMPTY_STRING]).1,
            relevance: RelevanceCache::new(),
            derivatives: Derivatives::default(),
            parsed: HashMap::new(),
            spelled: constants
                .map(|(regex, text)| (regex, (text.into(), Vec::new())))
                .into(),
            written: 0,
        }
    }
}

#[allow(missing_docs)]
impl Regexes {
    pub(crate) fn work(&self) -> u64 {
        self.set.cost() + self.written as u64
    }

    fn spell(
        &mut self,
        regex: Regex,
        parts: &[Regex],
        text: impl FnOnce(&Self) -> String,
    ) -> Regex {
        if !self.spelled.contains_key(&regex) {
            let text = text(self);
            self.written += text.len();
            self.spelled.insert(regex, (text, parts.into()));
        }
        regex
    }

    pub fn literal(&mut self, text: &str) -> Regex {
        let regex = self.set.mk_literal(text);
        let quoted = |_: &_| {
            serde_json::json!(text)
                .to_string()
                .replace('\x7f', r"\u007f")
        };
        self.spell(regex, &[], quoted)
    }

    /// Takes a pattern of our own, in which a slash is not escaped.
    pub fn parse(&mut self, pattern: &str) -> Regex {
        if let Some(&regex) = self.parsed.get(pattern) {
            return regex;
        }
        let regex = self
            .set
            .parse_expr(regex_syntax::Parser::new(), pattern, false);
        let regex = regex.expect("our patterns are valid");
        self.parsed.insert(pattern.into(), regex);
        self.spell(regex, &[], |_| {
            format!("/{}/", pattern.replace('/', r"\x2F"))
        })
    }

    pub(crate) fn class(&mut self, class: &ClassUnicode) -> Regex {
        let mut ranges = String::new();
        for range in class.iter() {
            let _ = write!(
                ranges,
                r"\x{{{:x}}}-\x{{{:x}}}",
                range.start() as u32,
                range.end() as u32
            );
        }
        match ranges.is_empty() {
            true => Regex::NO_MATCH,
            false => self.parse(&format!("[{ranges}]")),
        }
    }

    /// Any text.
    pub fn anything(&mut self) -> Regex {
        self.parse("(?s:.*)")
    }

    fn join(&mut self, regex: Regex, parts: &[Regex], operator: &str) -> Regex {
        self.spell(regex, parts, |this| {
            Vec::from_iter(parts.iter().map(|&part| this.name(part))).join(operator)
        })
    }

    pub fn concat(&mut self, parts: &[Regex]) -> Regex {
        if parts.contains(&Regex::NO_MATCH) {
            return Regex::NO_MATCH;
        }
        let regex = self.set.mk_concat_vec(parts);
        self.join(regex, parts, " ")
    }

    pub fn or(&mut self, parts: &[Regex]) -> Regex {
        let regex = self.set.mk_or(&mut parts.into());
        self.join(regex, parts, " | ")
    }

    pub fn and(&mut self, parts: &[Regex]) -> Regex {
        let regex = self.set.mk_and(&mut parts.into());
        self.join(regex, parts, " & ")
    }

    /// What `all` matches and `banned` does not.
    pub fn except(&mut self, all: Regex, banned: Regex) -> Regex {
        let not = self.set.mk_not(banned);
        self.spell(not, &[banned], |this| format!("~{}", this.name(banned)));
        self.and(&[all, not])
    }

    /// A count too large for any reply to reach is taken as a smaller one that is too.
    pub fn repeat(&mut self, part: Regex, least: u64, most: Option<u64>) -> Regex {
        if most.is_some_and(|most| most < least) {
            return Regex::NO_MATCH;
        }
        let (least, most) = (super::count(least), most.map(super::count));
        let regex = self.set.mk_repeat(part, least, most.unwrap_or(u32::MAX));
        self.spell(regex, &[part], |this| {
            this.name(part) + &super::times(least, most)
        })
    }

    /// What `body` matches without `text` in it.
    pub fn without(&mut self, body: Regex, text: &str) -> Regex {
        let (anything, text) = (self.anything(), self.literal(text));
        let containing = self.concat(&[anything, text, anything]);
        self.except(body, containing)
    }

    /// Whether `and` or `except` went into it.
    pub(super) fn has_intersection(&self, regex: Regex) -> bool {
        let (mut pending, mut seen) = (vec![regex], BTreeSet::new());
        while let Some(regex) = pending.pop() {
            let Some((text, parts)) = self.spelled.get(&regex) else {
                continue;
            };
            if !parts.is_empty() && text.contains(" & ") {
                return true;
            }
            pending.extend(parts.iter().filter(|&&part| seen.insert(part)));
        }
        false
    }

    /// `None` if that would take too long to find.
    pub(crate) fn can_match(&mut self, regex: Regex) -> Option<bool> {
        self.derivatives
            .is_affordable(&self.set, regex)
            .then_some(())?;
        self.relevance
            .is_non_empty_limited(&mut self.set, regex, FUEL)
            .ok()
    }

    pub(crate) fn overlap(&mut self, a: Regex, b: Regex) -> Option<bool> {
        let both = self.set.mk_and(&mut vec![a, b]);
        self.can_match(both)
    }

    pub(crate) fn matches(&mut self, regex: Regex, text: &str) -> Option<bool> {
        let text = self.set.mk_literal(text);
        self.overlap(regex, text)
    }

    fn inline(&self, regex: Regex) -> Option<&str> {
        let (text, parts) = &self.spelled[&regex];
        (parts.is_empty() && text.starts_with('"') && text.len() <= MAX_INLINE).then_some(text)
    }

    pub(super) fn name(&self, regex: Regex) -> String {
        self.inline(regex)
            .map_or_else(|| format!("T{}", regex.as_u32()), Into::into)
    }

    /// Defines these terminals, and those that they name.
    pub(super) fn write(&self, mut pending: Vec<Regex>, out: &mut String) {
        let mut done = BTreeSet::new();
        while let Some(regex) = pending.pop() {
            if self.inline(regex).is_none() && done.insert(regex) {
                let (text, parts) = &self.spelled[&regex];
                let _ = writeln!(out, "{}: {text}", self.name(regex));
                pending.extend(parts);
            }
        }
    }
}
