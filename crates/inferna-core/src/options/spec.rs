//! One option's declaration, as data.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::value::{OptionValue, ValueType, parse};
use crate::{Error, Result};

/// The numbers that an option takes. The bounds are `f32`, so that an `f32` of 0.01 is within 0.01.
#[derive(Debug, Clone, Copy, Default)]
struct Range {
    least: Option<f32>,
    excludes_least: bool,
    most: Option<f32>,
}

impl Range {
    fn contains(self, x: f64) -> bool {
        let is_above =
            |least: f32| x > least.into() || (!self.excludes_least && x == f64::from(least));
        self.least.is_none_or(is_above) && self.most.is_none_or(|most| x <= most.into())
    }

    fn in_words(self) -> Option<String> {
        Some(match (self.least, self.excludes_least, self.most) {
            (Some(least), false, Some(most)) => format!("from {least} to {most}"),
            (Some(least), false, None) => format!("at least {least}"),
            (Some(least), true, Some(most)) => format!("above {least} and at most {most}"),
            (Some(least), true, None) => format!("above {least}"),
            (None, _, most) => format!("at most {}", most?),
        })
    }
}

/// All that is declared about one option. The builder methods say what each field means.
#[derive(Debug, Clone, Serialize)]
#[allow(missing_docs)]
pub struct OptionSpec {
    pub name: &'static str,
    pub doc: &'static str,
    pub value_type: ValueType,
    pub default: Option<Value>,
    pub aliases: &'static [&'static str],
    pub one_or_more: bool,
    pub count_sets: Option<&'static str>,
    pub flag_reads_file: bool,
    pub per_request: bool,
    pub internal: bool,
    pub python_type: Option<&'static str>,
    #[serde(skip)]
    flags: &'static [&'static str],
    #[serde(skip)]
    range: Range,
    #[serde(skip)]
    words: &'static [&'static str],
    #[serde(skip)]
    or_else: Option<fn(&str) -> bool>,
    #[serde(skip)]
    minus_one: Option<usize>,
    #[serde(skip)]
    signed: bool,
}

/// What a declaration can say.
impl OptionSpec {
    /// An option of type `T`.
    pub fn new<T: OptionValue>(name: &'static str, doc: &'static str) -> Self {
        let value_type = T::value_type();
        Self {
            name,
            doc: doc.trim(),
            words: match value_type {
                ValueType::Word(words) => words,
                _ => &[],
            },
            value_type,
            default: None,
            aliases: &[],
            one_or_more: false,
            count_sets: None,
            flag_reads_file: false,
            per_request: false,
            internal: false,
            python_type: None,
            flags: &[],
            range: Range::default(),
            or_else: None,
            minus_one: None,
            signed: false,
        }
    }

    /// The value that it has when nothing sets it.
    pub fn default<T: Serialize>(mut self, value: T) -> Self {
        self.default = Some(shortest_json(value)).filter(|value| !value.is_null());
        self
    }

    /// Each number in it is within these bounds, which are included.
    pub fn range(self, least: f32, most: f32) -> Self {
        self.at_least(least).at_most(most)
    }

    /// Each number in it is this or more.
    pub fn at_least(mut self, least: f32) -> Self {
        self.range.least = Some(least);
        self
    }

    /// Each number in it is more than this.
    pub fn above(mut self, bound: f32) -> Self {
        self.range.excludes_least = true;
        self.at_least(bound)
    }

    /// Each number in it is this or less.
    pub fn at_most(mut self, most: f32) -> Self {
        self.range.most = Some(most);
        self
    }

    /// It is one of these words, in any letter case.
    pub fn one_of(self, words: &'static [&'static str]) -> Self {
        Self { words, ..self }
    }

    /// It also takes these other spellings of its words.
    pub fn or_else(mut self, is_known: fn(&str) -> bool) -> Self {
        self.or_else = Some(is_known);
        self
    }

    /// Other names for it, in every interface.
    pub fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// Flags for it, besides those that its name and aliases give.
    pub fn flags(self, flags: &'static [&'static str]) -> Self {
        Self { flags, ..self }
    }

    /// -1, which other engines take for "no limit", stands for this value.
    pub fn minus_one(mut self, value: usize) -> Self {
        self.minus_one = Some(value);
        self
    }

    /// A negative number stands for the unsigned one with the same bits.
    pub fn signed(mut self) -> Self {
        self.signed = true;
        self
    }

    /// One string stands for a list of one, and a list of keys for a map in which each has 1.
    pub fn one_or_more(mut self) -> Self {
        self.one_or_more = true;
        self
    }

    /// A number in place of `true` also sets the option of this name.
    pub fn count_sets(mut self, name: &'static str) -> Self {
        self.count_sets = Some(name);
        self
    }

    /// Its flag names a file that holds the value.
    pub fn flag_reads_file(mut self) -> Self {
        self.flag_reads_file = true;
        self
    }

    /// It describes one request, so a command that answers many has no flag for it.
    pub fn per_request(mut self) -> Self {
        self.per_request = true;
        self
    }

    /// The bindings set it for their callers, who have no keyword, flag or field for it.
    pub fn internal(mut self) -> Self {
        self.internal = true;
        self
    }

    /// Its annotation in Python, where the Rust type does not say enough.
    pub fn python_type(mut self, annotation: &'static str) -> Self {
        self.python_type = Some(annotation);
        self
    }
}

/// Reading and checking a value.
impl OptionSpec {
    /// Its name, and then its aliases.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    /// The one form of a value that has several. What is of the wrong type is left for `read`.
    pub(super) fn normalize(&self, value: Value) -> Value {
        match (value, &self.value_type) {
            (Value::String(word), _) if !self.words.is_empty() => word.to_lowercase().into(),
            (Value::String(one), _) if self.one_or_more => self.normalize(json!([one])),
            (Value::Array(keys), ValueType::Map(..))
                if self.one_or_more && keys.iter().all(Value::is_string) =>
            {
                let keys = keys.iter().filter_map(Value::as_str);
                keys.map(|key| (key, 1.0)).collect()
            }
            (value, _) => value,
        }
    }

    /// Reads a value in any of its forms.
    pub fn read<T: DeserializeOwned>(&self, value: Value) -> Result<T> {
        let value = match (value.as_i64(), self.minus_one) {
            (Some(-1), Some(meaning)) => meaning.into(),
            (Some(number), _) if self.signed => number.cast_unsigned().into(),
            _ => self.normalize(value),
        };
        parse(self.name, value)
    }

    /// Refuses a value that is out of range.
    pub fn check(&self, value: &dyn OptionValue) -> Result<()> {
        let is_known = |text: &str| {
            self.words.iter().any(|w| w.eq_ignore_ascii_case(text))
                || self.or_else.is_some_and(|is_known| is_known(text))
        };
        let wrong = match value.as_text() {
            Some(text) if !self.words.is_empty() && !is_known(text) => Some(format!("{text:?}")),
            _ => value.out_of_range(&|number| self.range.contains(number)),
        };
        wrong.map_or(Ok(()), |wrong| {
            let allowed = self.allowed().unwrap_or_default();
            let reason = format!("must be {allowed}, not {wrong}");
            Err(Error::argument(self.name, reason))
        })
    }
}

/// Describing it to people and to programs.
impl OptionSpec {
    /// The values that it takes, such as "from 0 to 1".
    fn allowed(&self) -> Option<String> {
        match self.words {
            [] => self.range.in_words(),
            words => Some(format!("one of {}", words.join(", "))),
        }
    }

    /// What it means, with its range and its default.
    pub fn help(&self) -> String {
        let mut help = self.doc.to_owned();
        if let Some(allowed) = self.allowed() {
            help += &format!(" {}{}.", allowed[..1].to_uppercase(), &allowed[1..]);
        }
        match &self.default {
            Some(Value::String(text)) => help + &format!(" Default {text}."),
            Some(Value::Array(none)) if none.is_empty() => help,
            Some(Value::Bool(false)) | None => help,
            Some(value) => help + &format!(" Default {value}."),
        }
    }

    /// Every flag for it. The first is its name with dashes.
    pub fn all_flags(&self) -> Vec<String> {
        let named = self
            .names()
            .map(|name| format!("--{}", name.replace('_', "-")));
        named
            .chain(self.flags.iter().map(|&flag| flag.into()))
            .collect()
    }

    /// Its JSON Schema, in all the forms that it takes.
    pub fn schema(&self) -> Value {
        let mut constraints = Map::new();
        let lower = match self.range.excludes_least {
            true => "exclusiveMinimum",
            false => "minimum",
        };
        for (keyword, bound) in [(lower, self.range.least), ("maximum", self.range.most)] {
            constraints.extend(bound.map(|bound| (keyword.into(), shortest_json(bound))));
        }
        if !self.words.is_empty() && self.or_else.is_none() {
            constraints.insert("enum".into(), self.words.into());
        }
        let mut forms = vec![self.value_type.schema(constraints)];
        forms.extend(self.minus_one.map(|_| json!({"const": -1})));
        forms.extend(self.count_sets.map(|_| json!({"type": "integer"})));
        if self.one_or_more {
            forms.push(json!({"type": "string"}));
            if matches!(self.value_type, ValueType::Map(..)) {
                forms.push(json!({"type": "array", "items": {"type": "string"}}));
            }
        }
        let mut schema = match forms.len() {
            1 => forms.remove(0),
            _ => json!({"anyOf": forms}),
        };
        schema["description"] = self.help().into();
        schema
    }

    /// The declaration with its help and flags, for the bindings.
    pub fn to_json(&self) -> Value {
        let mut fields = json!(self);
        fields["allowed"] = self.allowed().into();
        fields["help"] = self.help().into();
        fields["flags"] = self.all_flags().into();
        fields
    }
}

/// `json!` would widen an `f32` of 0.8 to 0.800000011920929.
fn shortest_json(value: impl Serialize) -> Value {
    let text = serde_json::to_string(&value).unwrap_or_default();
    serde_json::from_str(text.trim_end_matches(".0")).unwrap_or_default()
}
