//! Rewrites a schema's patterns, which are ECMAScript's, in the syntax of `fancy-regex`. It also
//! takes the named groups, flags and anchors of Python and Rust, which schemas have too.

use std::collections::HashMap;
use std::fmt::Write;

use fancy_regex::Expr;

use crate::limits::RegexBudget;

const MAX_BYTES: usize = 50_000;
/// In states of an automaton, which take about a third of a microsecond each to build.
const MAX_STATES: usize = 50_000;
const MAX_TOTAL_STATES: usize = 600_000;

/// The patterns of the schemas of one rule.
#[derive(Default)]
pub(crate) struct Patterns {
    known: HashMap<String, (String, usize)>,
    budget: RegexBudget,
    states: usize,
    /// So that the validators compile each pattern once.
    pub compiled: jsonschema::PatternCache,
}

impl Patterns {
    pub fn translate(&mut self, pattern: &str) -> Result<String, String> {
        self.get(pattern).map(|(translated, _)| translated)
    }

    pub fn translate_for_keys(&mut self, pattern: &str) -> Result<String, String> {
        match self.get(pattern)? {
            (translated, ..=MAX_STATES) => Ok(translated),
            _ => Err("has a pattern that is too large".into()),
        }
    }

    fn get(&mut self, pattern: &str) -> Result<(String, usize), String> {
        if let Some(known) = self.known.get(pattern) {
            return Ok(known.clone());
        }
        if pattern.len() > MAX_BYTES {
            return Err(format!("has more than {MAX_BYTES} bytes"));
        }
        let translated = translate(pattern);
        let invalid = |error| {
            format!(
                "{pattern:.100} is not a valid pattern: {:.200}",
                explain(error)
            )
        };
        let states = states(
            &Expr::parse_tree(&translated).map_err(invalid)?.expr,
            &mut self.budget,
        )?;
        // Each has a price of its own, and one that is too large is matched without an automaton.
        self.states += 500 + 2 * pattern.len() + if states > MAX_STATES { 0 } else { states };
        if self.states > MAX_TOTAL_STATES {
            return Err("the schema has more or larger patterns than the limit allows".into());
        }
        if states <= MAX_STATES {
            fancy_regex::Regex::new(&translated).map_err(invalid)?;
        }
        Ok(self
            .known
            .entry(pattern.into())
            .or_insert((translated, states))
            .clone())
    }
}

/// Its position would be one in the rewritten pattern.
fn explain(error: fancy_regex::Error) -> String {
    match error {
        fancy_regex::Error::ParseError(_, reason) => reason.to_string(),
        other => other.to_string(),
    }
}

/// Whether a translated pattern is too large for an automaton.
pub(super) fn is_long(pattern: &str) -> bool {
    let tree = Expr::parse_tree(pattern);
    !matches!(
        tree.map(|tree| states(&tree.expr, &mut RegexBudget::default())),
        Ok(Ok(..=MAX_STATES))
    )
}

/// About how large its automaton is.
fn states(expr: &Expr, budget: &mut RegexBudget) -> Result<usize, String> {
    Ok(match expr {
        Expr::Repeat { child, lo, hi, .. } => {
            states(child, budget)?.saturating_mul(if *hi == usize::MAX { *lo } else { *hi }.max(1))
        }
        Expr::Any { .. } => 10,
        Expr::Delegate { inner, casei } => {
            budget.spend(inner, *casei)?;
            match inner.to_lowercase().matches(r"\p").count() {
                0 if inner.is_ascii() && !inner.contains(['^', 'S', 's']) => 2,
                0 => 10 + inner.len() / 4,
                classes => 1000 * classes,
            }
        }
        _ => expr.children_iter().try_fold(1usize, |sum, child| {
            states(child, budget).map(|states| sum.saturating_add(states))
        })?,
    })
}

enum Atom {
    Character(char),
    /// Text to keep as it is.
    Syntax(String),
}

impl Atom {
    fn write(&self, out: &mut String) {
        let _ = match self {
            Self::Character(c) if c.is_control() || c.is_whitespace() => {
                write!(out, r"\x{{{:x}}}", *c as u32)
            }
            Self::Character(c) => write!(out, "{}", regex_syntax::escape(&c.to_string())),
            Self::Syntax(text) => write!(out, "{text}"),
        };
    }
}

struct Input<'a>(&'a str);

impl Input<'_> {
    fn next(&mut self) -> Option<char> {
        let next = self.0.chars().next()?;
        self.0 = &self.0[next.len_utf8()..];
        Some(next)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.0
            .strip_prefix(text)
            .inspect(|rest| self.0 = rest)
            .is_some()
    }

    /// What stands between `open` and `close`, if they come next and `fits` takes it.
    fn enclosed(&mut self, open: &str, close: &str, fits: impl Fn(&str) -> bool) -> Option<String> {
        let rest = self.0.strip_prefix(open)?;
        let (inside, _) = rest[..rest.floor_char_boundary(100)]
            .split_once(close)
            .filter(|(inside, _)| fits(inside))?;
        self.0 = &rest[inside.len() + close.len()..];
        Some(inside.into())
    }

    fn hex(&mut self, count: usize) -> Option<u32> {
        let is_hex = |digits: &str| {
            (1..=6).contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_hexdigit())
        };
        let digits = self.enclosed("{", "}", is_hex).or_else(|| {
            let (digits, rest) = self
                .0
                .split_at_checked(count)
                .filter(|(digits, _)| is_hex(digits))?;
            self.0 = rest;
            Some(digits.into())
        });
        u32::from_str_radix(&digits?, 16).ok()
    }

    /// Half of a surrogate pair is no character, so the replacement character stands for it.
    fn code(&mut self, letter: char) -> Option<char> {
        let mut code = self.hex(if letter == 'u' { 4 } else { 2 })?;
        let mut ahead = Input(self.0);
        if (0xD800..0xDC00).contains(&code)
            && ahead.eat(r"\u")
            && let Some(low @ 0xDC00..0xE000) = ahead.hex(4)
        {
            (code, self.0) = (0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00), ahead.0);
        }
        Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
    }

    /// What follows a backslash.
    fn escape(&mut self, in_class: bool) -> Atom {
        let Some(letter) = self.next() else {
            return Atom::Syntax("\\".into());
        };
        let syntax = |text: &str| Atom::Syntax(text.into());
        Atom::Character(match letter {
            'd' => return syntax(if in_class { "0-9" } else { "[0-9]" }),
            'w' => {
                return syntax(if in_class {
                    "0-9A-Za-z_"
                } else {
                    "[0-9A-Za-z_]"
                });
            }
            'D' => return syntax("[^0-9]"),
            'W' => return syntax("[^0-9A-Za-z_]"),
            'p' | 'P' => {
                let name = self
                    .enclosed("{", "}", |_| true)
                    .or_else(|| self.next().map(String::from));
                return Atom::Syntax(format!(r"\{letter}{{{}}}", name.unwrap_or_default()));
            }
            's' | 'S' => return Atom::Syntax(format!(r"\{letter}")),
            'b' | 'B' | 'A' | 'z' | 'k' | '1'..='9' if !in_class => {
                return Atom::Syntax(format!(r"\{letter}"));
            }
            'Z' if !in_class => return syntax(r"\z"),
            'b' => '\x08',
            't' => '\t',
            'n' => '\n',
            'v' => '\x0b',
            'f' => '\x0c',
            'r' => '\r',
            '0'..='7' => {
                let more = self
                    .0
                    .bytes()
                    .take(2)
                    .take_while(|digit| (b'0'..b'8').contains(digit))
                    .count();
                let digits = [Some(letter)]
                    .into_iter()
                    .chain((0..more).map(|_| self.next()))
                    .flatten();
                char::from_u32(digits.fold(0, |code, digit| code * 8 + (digit as u32 - 48)))
                    .unwrap_or_default()
            }
            'c' if self.0.starts_with(|c: char| c.is_ascii_alphabetic()) => {
                (self.next().unwrap_or_default() as u8 % 32).into()
            }
            'u' | 'x' => self.code(letter).unwrap_or(letter),
            other => other,
        })
    }

    fn in_class(&mut self) -> Option<Atom> {
        let is_name = |name: &str| name.len() > 3 && name.bytes().all(|b| b.is_ascii_lowercase());
        if let Some(name) = self.enclosed("[:", ":]", is_name) {
            return Some(Atom::Syntax(format!("[:{name}:]")));
        }
        self.next().map(|c| {
            if c == '\\' {
                self.escape(true)
            } else {
                Atom::Character(c)
            }
        })
    }

    /// What follows an opening bracket.
    fn class(&mut self, out: &mut String) {
        match () {
            () if self.eat("]") => return *out += r"[^\s\S]",
            () if self.eat("^]") => return *out += r"[\s\S]",
            () => *out += if self.eat("^") { "[^" } else { "[" },
        }
        while !self.eat("]") {
            let Some(first) = self.in_class() else {
                return;
            };
            first.write(out);
            if !self.0.starts_with("-]")
                && self.eat("-")
                && let Some(last) = self.in_class()
            {
                let is_range = matches!((&first, &last), (Atom::Character(_), Atom::Character(_)));
                *out += if is_range { "-" } else { r"\-" };
                last.write(out);
            }
        }
        out.push(']');
    }
}

fn translate(pattern: &str) -> String {
    let is_count = |inside: &str| {
        let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
        !least.is_empty() && [least, most].concat().bytes().all(|b| b.is_ascii_digit())
    };
    let (mut input, mut out) = (Input(pattern), String::new());
    loop {
        if let Some(count) = input.enclosed("{", "}", is_count) {
            let _ = write!(out, "{{{count}}}");
            continue;
        }
        match input.next() {
            None => return out,
            Some('\\') => input.escape(false).write(&mut out),
            Some('[') => input.class(&mut out),
            Some(sign @ ('{' | '}' | ']')) => Atom::Character(sign).write(&mut out),
            Some(other) => out.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn matches(pattern: &str, text: &str) -> bool {
        let translated = Patterns::default().translate(pattern).unwrap();
        fancy_regex::Regex::new(&translated)
            .unwrap()
            .is_match(text)
            .unwrap()
    }

    #[test]
    fn patterns_mean_what_they_do_in_ecmascript() {
        for (pattern, yes, no) in [
            (r"^\d\w$", "1a", "١é"),
            (r"^[\w-.]+$", "a-.", ","),
            (r"^[^[\]]$", "a", "["),
            (r"^[a&&b~~]$", "&", "c"),
            (r"^{[a-z]{2}}$", "{ab}", "ab"),
            (r"^a{,2}$", "a{,2}", "a"),
            (r"^[^\0]\cJ[\b]$", "a\n\x08", "\0\n\x08"),
            (r"^\<\/\e\>$", "</e>", "e"),
            (r"^\u0041\ud83e\udd80\x42$", "A🦀B", "AB"),
            (r"^(?<a>.)\k<a>\1[^]$", "xxx\n", "xyx\n"),
            (r"^(?!\.)[\D]\p{Lu}\Z", "aÉ", ".É"),
            (r"^a[]|^b", "b", "a"),
        ] {
            assert_eq!(
                [matches(pattern, yes), matches(pattern, no)],
                [true, false],
                "{pattern}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_escaped_sign_is_itself(text in r"[ -/:-@\[-`{-~é]{1,8}") {
            let escaped: String = text.chars().flat_map(|c| ['\\', c]).collect();
            let (whole, class) = (format!("^{escaped}$"), format!("^[{escaped}]+$"));
            prop_assert!(matches(&whole, &text) && matches(&class, &text) && !matches(&class, "a"));
        }

        #[test]
        fn any_text_is_taken_or_refused(pattern in r"([\\\[\]{}()^$?*,:<>=!-]|[a-dkpux0189é]){0,16}") {
            if let Ok(translated) = Patterns::default().translate(&pattern) {
                prop_assert!(Expr::parse_tree(&translated).is_ok());
            }
        }
    }
}
