//! Strings.

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};
use serde_json::Value;

use super::{Notation, Writer, search};
use crate::lark::{Regex, Regexes};
use crate::schema::{Shape, pattern_of, types};

/// Any character beyond ASCII, and never half of a surrogate pair.
const UNICODE_ESCAPE: &str = concat!(
    r"\\u(?:00[89a-f][0-9a-f]|(?:0[1-9a-f]|[1-9a-cef][0-9a-f]|d[0-7])[0-9a-f]{2}",
    r"|d[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})"
);

/// How the characters of a text are written. Each has one spelling, of which no other is a prefix,
/// so intersections and complements mean the same for the spelling as for the text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Quoting {
    None,
    Json,
    /// As in JSON, for Python's single quotes.
    Single,
    /// As in JSON, and what is beyond ASCII may also be escaped. With two spellings, a complement
    /// allows more than it should.
    Ascii,
}

impl Quoting {
    fn quote(self) -> char {
        if self == Self::Single { '\'' } else { '"' }
    }

    fn spell(self, text: &str) -> String {
        let json = || {
            let quoted = Value::from(text).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        match self {
            Self::None => text.into(),
            Self::Json | Self::Ascii => json(),
            Self::Single => json().replace("\\\"", "\"").replace('\'', r"\'"),
        }
    }

    pub(super) fn literal(self, regexes: &mut Regexes, text: &str) -> Regex {
        let spelled = self.spell(text);
        if self != Self::Ascii || text.is_ascii() {
            return regexes.literal(&spelled);
        }
        let escape = |unit: u16| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        let escaped = String::from_iter(spelled.encode_utf16().map(escape));
        let both = [spelled, escaped].map(|text| regexes.literal(&text));
        regexes.or(&both)
    }

    pub(super) fn class(self, regexes: &mut Regexes, class: &ClassUnicode) -> Regex {
        if self == Self::None {
            return regexes.class(class);
        }
        let ranges = [('\0', '\x1f'), (self.quote(), self.quote()), ('\\', '\\')];
        let mut escaped =
            ClassUnicode::new(ranges.map(|(first, last)| ClassUnicodeRange::new(first, last)));
        escaped.intersect(class);
        let mut plain = class.clone();
        plain.difference(&escaped);
        let escapes = escaped
            .iter()
            .flat_map(|range| range.start()..=range.end())
            .map(|c| self.spell(&c.to_string())[1..].replace('\\', r"\\"));
        let escapes = Vec::from_iter(escapes).join("|");
        let mut options = vec![regexes.class(&plain)];
        options.extend((!escapes.is_empty()).then(|| regexes.parse(&format!(r"\\(?:{escapes})"))));
        let is_wide =
            |range: &ClassUnicodeRange| range.start() <= '\u{80}' && range.end() == char::MAX;
        options.extend(
            (self == Self::Ascii && class.iter().any(is_wide))
                .then(|| regexes.parse(UNICODE_ESCAPE)),
        );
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
        let quoting = match self.notation {
            Notation::AsciiJson | Notation::CompactJson | Notation::IndentedJson => Quoting::Ascii,
            _ => Quoting::Json,
        };
        let text = self.string(shape, quoting);
        self.quoted(text, Quoting::Json)
    }

    /// In either quote. Free text may also have raw lines and tabs, and either quote escaped.
    pub(super) fn python_strings(&mut self, shape: &Shape) -> [Regex; 2] {
        [Quoting::Json, Quoting::Single].map(|quoting| {
            let mut text = self.string(shape, quoting);
            let regexes = &mut self.lark.regexes;
            if text == quoting.text(regexes, 0, None) {
                let quote = quoting.quote();
                let escape = r#"\\(?:["'\\bfnrt]|x[0-9a-f]{2}|u00[0-7][0-9a-f])"#;
                text = regexes.parse(&format!(
                    r"(?:[^{quote}\\\x00-\x08\x0b-\x1f]|{escape}|{UNICODE_ESCAPE})*"
                ));
            }
            self.quoted(text, quoting)
        })
    }

    pub(super) fn quoted(&mut self, text: Regex, quoting: Quoting) -> Regex {
        let quote = self.lark.regexes.literal(&quoting.quote().to_string());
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
