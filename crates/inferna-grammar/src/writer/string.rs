//! Strings.

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};
use serde_json::Value;

use super::{Writer, search};
use crate::lark::{Regex, Regexes};
use crate::schema::{Shape, pattern_of, types};

/// How the characters of a text are written. Each has one spelling, of which no other is a prefix,
/// so intersections and complements mean the same for the spelling as for the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Quoting {
    None,
    Json,
}

impl Quoting {
    pub(super) fn literal(self, regexes: &mut Regexes, text: &str) -> Regex {
        match self {
            Self::None => regexes.literal(text),
            Self::Json => {
                let quoted = Value::from(text).to_string();
                regexes.literal(&quoted[1..quoted.len() - 1])
            }
        }
    }

    pub(super) fn class(self, regexes: &mut Regexes, class: &ClassUnicode) -> Regex {
        if self == Self::None {
            return regexes.class(class);
        }
        let ranges = [('\0', '\x1f'), ('"', '"'), ('\\', '\\')];
        let mut escaped =
            ClassUnicode::new(ranges.map(|(first, last)| ClassUnicodeRange::new(first, last)));
        escaped.intersect(class);
        let mut plain = class.clone();
        plain.difference(&escaped);
        let escapes = escaped
            .iter()
            .flat_map(|range| range.start()..=range.end())
            .map(|c| {
                let quoted = Value::from(c.to_string()).to_string();
                quoted[2..quoted.len() - 1].replace('\\', r"\\")
            });
        let escapes = Vec::from_iter(escapes).join("|");
        let mut options = vec![regexes.class(&plain)];
        options.extend((!escapes.is_empty()).then(|| regexes.parse(&format!(r"\\(?:{escapes})"))));
        regexes.or(&options)
    }

    pub(super) fn text(self, regexes: &mut Regexes, least: u64, most: Option<u64>) -> Regex {
        let any = self.class(
            regexes,
            &ClassUnicode::new([ClassUnicodeRange::new('\0', char::MAX)]),
        );
        regexes.repeat(any, least, most)
    }
}

impl Writer<'_> {
    pub(super) fn json_string(&mut self, shape: &Shape) -> Regex {
        let text = self.string(shape, Quoting::Json);
        self.quoted(text)
    }

    pub(super) fn quoted(&mut self, text: Regex) -> Regex {
        let quote = self.lark.regexes.literal("\"");
        self.lark.regexes.concat(&[quote, text, quote])
    }

    pub(super) fn pattern(
        &mut self,
        shape: &Shape,
        pattern: &str,
        quoting: Quoting,
    ) -> Option<Regex> {
        let found = search(&mut self.lark.regexes, pattern, quoting);
        if !found.is_exact {
            self.shapes.loosen(shape.place(), "pattern");
        }
        Some(found.regex).filter(|_| !self.is_spent())
    }

    /// The text between a string's quotes.
    pub(super) fn string(&mut self, shape: &Shape, quoting: Quoting) -> Regex {
        let (least, most) = shape.counts("Length");
        if shape.types & types::STRING == 0 || most.is_some_and(|most| most < least) {
            return Regex::NO_MATCH;
        }
        let mut literals = |values: &mut dyn Iterator<Item = &Value>, bounded: bool| {
            let fits = |text: &&str| {
                !bounded
                    || (least..=most.unwrap_or(u64::MAX)).contains(&(text.chars().count() as u64))
            };
            let options = values
                .filter_map(Value::as_str)
                .filter(fits)
                .map(|text| quoting.literal(&mut self.lark.regexes, text));
            let options = Vec::from_iter(options);
            self.lark.regexes.or(&options)
        };
        let listed = shape
            .values()
            .map(|values| literals(&mut values.into_iter(), true));
        let mut banned = vec![literals(&mut shape.items("except"), false)];
        let anything = quoting.text(&mut self.lark.regexes, 0, None);
        // The most important come first, since later ones are left out if they cost too much.
        let mut limits = Vec::from_iter(listed.map(|listed| ("enum", listed)));
        for pattern in shape.all("pattern").filter_map(Value::as_str) {
            limits.extend(
                self.pattern(shape, pattern, quoting)
                    .map(|regex| ("pattern", regex)),
            );
        }
        for pattern in shape.all("notPattern").filter_map(Value::as_str) {
            match search(&mut self.lark.regexes, pattern, quoting) {
                found if found.is_exact && !self.is_spent() => banned.push(found.regex),
                _ => self.shapes.loosen(shape.place(), "not"),
            }
        }
        if listed.is_none() && (least, most) != (0, None) {
            limits.push((
                "minLength or maxLength",
                quoting.text(&mut self.lark.regexes, least, most),
            ));
        }
        let banned = self.lark.regexes.or(&banned);
        if banned != Regex::NO_MATCH {
            limits.push(("not", self.lark.regexes.except(anything, banned)));
        }
        let formats = shape
            .all("format")
            .filter_map(Value::as_str)
            .filter_map(pattern_of);
        for format in formats.filter(|_| listed.is_none()) {
            limits.extend(
                self.pattern(shape, &format!("^(?:{format})$"), quoting)
                    .map(|regex| ("format", regex)),
            );
        }
        let mut text = None;
        for (keyword, limit) in limits {
            let both = text.map_or(limit, |text| self.lark.regexes.and(&[text, limit]));
            match (self.lark.regexes.can_match(both), keyword) {
                (Some(true), _) => text = Some(both),
                // Our patterns for formats leave out some valid text.
                (None, _) | (_, "format") => self.shapes.loosen(shape.place(), keyword),
                (Some(false), _) => return Regex::NO_MATCH,
            }
            if self.is_spent() {
                break;
            }
        }
        text.unwrap_or(anything)
    }
}
