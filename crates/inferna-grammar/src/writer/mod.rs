//! Writes the grammar of a schema's values, in JSON or in a model's notation for arguments.
//!
//! What a grammar cannot enforce, or not within its share of the work, it leaves to the check of
//! the finished value. Values are written breadth first, so the deepest are the first to go.

mod array;
mod number;
mod object;
mod pattern;
mod string;

use std::collections::{HashMap, VecDeque};

use llguidance::JsonCompileOptions;
use serde_json::Value;

pub use self::object::Field;
pub(crate) use self::pattern::search;
pub(crate) use self::string::Quoting;
use crate::lark::{Lark, Mark, Regex, Symbol};
use crate::limits::TOO_COMPLEX;
use crate::schema::{ANYTHING, Budget, Id, NOTHING, Plain, Schema, Shape, Shapes, types};

/// For all the schemas of one grammar, in the units of [`Lark::work`].
const MAX_WORK: u64 = 600_000;
/// Symbols in one listed array or object.
const MAX_CONSTANT: usize = 5000;

/// How values are written.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub enum Notation {
    Json,
    /// Like JSON, with bare keys in any order, and a quote of its own that has no escapes.
    Gemma {
        quote: Mark,
    },
    /// Each argument is `open`, its key, `opened`, its value, `close` and `closed`, in any order.
    /// Text is not quoted, and lists and objects are JSON.
    Xml {
        open: Mark,
        opened: Mark,
        close: Mark,
        closed: Mark,
    },
}

/// The grammar of a tool's arguments.
pub struct Arguments {
    /// All of them.
    pub whole: Symbol,
    /// Each one as JSON, if they do not depend on each other.
    pub fields: Option<Vec<Field>>,
}

struct Writer<'a> {
    lark: &'a mut Lark,
    shapes: Shapes,
    notation: &'a Notation,
    comma: Symbol,
    colon: Symbol,
    /// Whether an object that lists keys may have others, without saying so.
    open: bool,
    /// The work of `lark` at which to stop enforcing.
    limit: u64,
    values: HashMap<Vec<Id>, Symbol>,
    bare_values: HashMap<Vec<Id>, Symbol>,
    pending: VecDeque<(Symbol, Vec<Shape>)>,
    /// For a value that cannot be written, why not.
    impossible: HashMap<Symbol, String>,
}

impl Lark {
    /// The grammar of JSON that fits a schema. Fails if there is none, or the schema has a fault.
    pub fn of_json(schema: &Schema) -> Result<String, String> {
        schema.fault().map_or(Ok(()), Err)?;
        let mut lark = Self::default();
        let mut writer = Writer::new(&mut lark, &schema.plain, &Notation::Json, MAX_WORK);
        let start = writer.value(&[schema.plain.root]);
        let start = writer.finish(start)?;
        Ok(lark.grammar(start))
    }

    /// What stands for `%json` in a caller's Lark. Nothing checks that, so it must be exact. It
    /// has the defaults of llguidance, and its options for white space.
    pub(crate) fn of_embedded(schema: &Value, budget: &mut Budget) -> Result<String, String> {
        let options: Option<JsonCompileOptions> =
            serde_json::from_value(schema["x-guidance"].clone())
                .map_err(|error| format!("x-guidance: {error}"))?;
        let (options, plain) = (options.unwrap_or_default(), Plain::read(schema, budget));
        if options.json_allowed_escapes.is_some() || options.json_allow_general_unicode_escapes {
            return Err("x-guidance: the escapes cannot be set".into());
        }
        plain.fault.clone().map_or(Ok(()), Err)?;
        if budget.work > MAX_WORK {
            return Err(TOO_COMPLEX.into());
        }
        let mut lark = Self::default();
        let mut writer = Writer::new(
            &mut lark,
            &plain,
            &Notation::Json,
            MAX_WORK.saturating_sub(budget.work),
        );
        let mut whole = |pattern: &str| {
            let pattern = budget.patterns.translate(&format!("^(?:{pattern})$"))?;
            Ok::<_, String>(search(&mut writer.lark.regexes, &pattern, Quoting::None).regex)
        };
        let space = options
            .whitespace_pattern
            .as_deref()
            .or(options.whitespace_flexible.then_some("[ \n\r\t]+"));
        let space = space.map(&mut whole).transpose()?;
        let [comma, colon] = [
            whole(&options.item_separator)?,
            whole(&options.key_separator)?,
        ]
        .map(Symbol::Terminal);
        (writer.comma, writer.colon, writer.open) = (comma, colon, true);
        let start = writer.value(&[plain.root]);
        let start = writer.finish(start)?;
        match writer.shapes.loosened {
            Some(reason) if !(options.lenient || options.coerce_one_of) => return Err(reason),
            _ => budget.work += lark.work() + 500,
        }
        let space = Vec::from_iter(space.map(Symbol::Terminal));
        let ignore = space.iter().map(|&space| {
            format!(
                "%llguidance {{\"ignore_once\": true}}\n%ignore {}\n",
                lark.name(space)
            )
        });
        let definitions = lark.definitions(&[&[start], &space[..]].concat());
        Ok(format!(
            "%lark {{\n{}start: {}\n{definitions}}}",
            String::from_iter(ignore),
            lark.name(start)
        ))
    }

    /// Matches a tool's arguments. Fails if there can be none. `tools_left` counts this one, which
    /// gets a share of the work.
    pub fn arguments(
        &mut self,
        schema: &Schema,
        notation: &Notation,
        tools_left: usize,
    ) -> Result<Arguments, String> {
        // Most tools need far less than an equal share.
        let limit =
            self.work() + MAX_WORK.saturating_sub(self.work()) / (tools_left as u64).isqrt().max(1);
        let mut writer = Writer::new(self, &schema.plain, notation, limit);
        let mut shapes = writer.shapes_of(&[schema.plain.root]);
        shapes.retain(|shape| shape.types & types::OBJECT != 0);
        if writer.is_spent() {
            shapes = vec![Shape::of(types::OBJECT)];
        }
        let whole = writer.lark.declare();
        for shape in &shapes {
            let arguments = writer.arguments(shape);
            writer.lark.add(whole, &[arguments]);
            if writer.is_spent() && shapes.len() > 1 {
                let any = writer.arguments(&Shape::of(types::OBJECT));
                writer.lark.add(whole, &[any]);
                break;
            }
        }
        let fields = match (&shapes[..], notation) {
            ([only], Notation::Json) => writer.fields(only),
            _ => None,
        };
        writer.finish(whole)?;
        let fields = fields.map(|fields| {
            fields
                .into_iter()
                .filter(|field| self.is_productive(field.value))
                .collect()
        });
        Ok(Arguments { whole, fields })
    }

    /// Matches any arguments at all.
    pub fn any_arguments(&mut self, notation: &Notation) -> Symbol {
        let mut writer = Writer::new(self, &Plain::unrestricted(None), notation, u64::MAX);
        let whole = writer.arguments(&Shape::of(types::OBJECT));
        writer.finish(whole).expect("an object can be empty")
    }
}

impl<'a> Writer<'a> {
    fn new(lark: &'a mut Lark, plain: &Plain, notation: &'a Notation, limit: u64) -> Self {
        let [comma, colon] = match notation {
            Notation::Gemma { .. } => [",", ":"],
            _ => [", ", ": "],
        }
        .map(|text| lark.text(text));
        Self {
            lark,
            shapes: Shapes::new(plain),
            notation,
            comma,
            colon,
            open: false,
            limit,
            values: HashMap::new(),
            bare_values: HashMap::new(),
            pending: VecDeque::new(),
            impossible: HashMap::new(),
        }
    }

    fn is_spent(&mut self) -> bool {
        self.lark.overhead += self.shapes.take_work() / 4;
        let spent = self.lark.work() > self.limit;
        if spent {
            self.shapes.loosen("#", "so large a schema");
        }
        spent
    }

    fn finish(&mut self, start: Symbol) -> Result<Symbol, String> {
        while let Some((rule, shapes)) = self.pending.pop_front() {
            self.define(rule, &shapes);
        }
        if self.lark.is_productive(start) {
            return Ok(start);
        }
        let mut blockers = self.lark.blockers(start).into_iter();
        let reason = blockers.find_map(|symbol| self.impossible.remove(&symbol));
        Err(reason.unwrap_or_else(|| "no value can fit it, or only one that never ends".into()))
    }

    /// Without those that a model would not mean, if there are others.
    fn shapes_of(&mut self, ids: &[Id]) -> Vec<Shape> {
        let mut shapes = self.shapes.of(ids);
        if !self.open {
            // A schema with properties and no type is meant for an object.
            let lists = |shape: &Shape| shape.types & types::OBJECT != 0 && shape.lists_keys();
            shapes
                .iter_mut()
                .filter(|shape| lists(shape) && shape.types == types::ALL)
                .for_each(|shape| shape.types = types::OBJECT);
            if shapes
                .iter()
                .any(|shape| lists(shape) && !shape.is_contrived())
            {
                shapes.retain(|shape| !shape.is_contrived());
            }
        }
        shapes
    }

    /// Matches a value that fits all of these.
    fn value(&mut self, ids: &[Id]) -> Symbol {
        let ids = Vec::from_iter(ids.iter().copied().filter(|&id| id != ANYTHING));
        if let Some(&symbol) = self.values.get(&ids) {
            return symbol;
        }
        if !ids.is_empty() && ids != [NOTHING] && self.is_spent() {
            return self.value(&[]);
        }
        if let Some(symbol) = self.lark.any_value.filter(|_| ids.is_empty()) {
            return symbol;
        }
        let (rule, shapes) = (self.lark.declare(), self.shapes_of(&ids));
        match ids.first() {
            None => self.lark.any_value = Some(rule),
            Some(&id) if shapes.is_empty() => self.note_impossible(
                rule,
                &Shape {
                    types: 0,
                    parts: vec![self.shapes.node(id)],
                },
            ),
            Some(_) => {}
        }
        self.values.insert(ids.clone(), rule);
        match ids.is_empty() {
            true => self.define(rule, &shapes),
            false => self.pending.push_back((rule, shapes)),
        }
        rule
    }

    fn note_impossible(&mut self, rule: Symbol, shape: &Shape) {
        let keywords = shape
            .parts
            .iter()
            .filter(|part| part.place.is_some())
            .filter_map(|part| part.keywords.as_object());
        let keywords = Vec::from_iter(
            keywords
                .flat_map(|keywords| keywords.keys().map(String::as_str))
                .take(8),
        );
        let reason = match keywords.is_empty() {
            true => "no value can fit it".into(),
            false => format!(
                "at {}: no value can fit its {}",
                shape.place(),
                keywords.join(" and ")
            ),
        };
        self.impossible.insert(rule, reason);
    }

    fn define(&mut self, rule: Symbol, shapes: &[Shape]) {
        let (mut scalars, mut options) = (Vec::new(), Vec::new());
        for shape in shapes {
            if Some(rule) != self.lark.any_value && self.is_spent() {
                options.push(vec![self.value(&[])]);
                break;
            }
            scalars.push(self.scalar(shape, false));
            options.extend(self.compound(shape).into_iter().map(|symbol| vec![symbol]));
            match self.notation {
                Notation::Gemma { quote } => {
                    let text = self.string(shape, Quoting::None);
                    options.extend(
                        (text != Regex::NO_MATCH).then(|| {
                            [self.lark.mark(quote), self.lark.until(text, quote)].concat()
                        }),
                    );
                }
                _ => scalars.push(self.json_string(shape)),
            }
        }
        let scalars = self.lark.regexes.or(&scalars);
        options.extend((scalars != Regex::NO_MATCH).then(|| vec![Symbol::Terminal(scalars)]));
        options
            .iter()
            .for_each(|symbols| self.lark.add(rule, symbols));
        if let (true, Some(shape)) = (options.is_empty(), shapes.first()) {
            self.note_impossible(rule, shape);
        }
    }

    /// An argument in XML, with the mark that closes it.
    fn bare_value(&mut self, ids: &[Id], close: &Mark) -> Symbol {
        if let Some(&symbol) = self.bare_values.get(ids) {
            return symbol;
        }
        let shapes = if self.is_spent() {
            vec![Shape::of(types::ALL)]
        } else {
            self.shapes_of(ids)
        };
        let (rule, mut texts) = (self.lark.declare(), Vec::new());
        self.bare_values.insert(ids.into(), rule);
        for shape in &shapes {
            let is_spent = self.is_spent();
            let shape = if is_spent {
                &Shape::of(types::STRING)
            } else {
                shape
            };
            texts.extend([self.scalar(shape, true), self.string(shape, Quoting::None)]);
            // Free text matches these too, and the lexer would never leave it for them.
            let is_free = texts.contains(&self.lark.regexes.anything());
            for symbol in if is_free {
                Vec::new()
            } else {
                self.compound(shape)
            } {
                let symbols = [vec![symbol], self.lark.mark(close)].concat();
                self.lark.add(rule, &symbols);
            }
            if is_free {
                texts = vec![self.lark.regexes.anything()];
                break;
            }
        }
        let texts = self.lark.regexes.or(&texts);
        let symbols = self.lark.until(texts, close);
        self.lark.add(rule, &symbols);
        if let (false, Some(shape)) = (
            shapes.iter().any(|shape| shape.types & types::OBJECT != 0),
            shapes.first(),
        ) {
            self.note_impossible(rule, shape);
        }
        rule
    }

    /// The values that are one lexeme, other than strings. Templates write some as Python does.
    fn scalar(&mut self, shape: &Shape, as_python: bool) -> Regex {
        let words = [Value::Null, true.into(), false.into()];
        let listed = shape.values();
        let is_allowed = |value: &&Value| {
            types::of(value) & shape.types != 0
                && !shape.items("except").any(|banned| banned == *value)
        };
        let mut options = Vec::from_iter(listed.is_none().then(|| self.number(shape)));
        for value in listed.unwrap_or_else(|| words.iter().filter(is_allowed).collect()) {
            let word = words.iter().position(|word| word == value);
            if word.is_some() || (value.is_number() && self.fits_number(shape, value)) {
                let python = word
                    .filter(|_| as_python)
                    .map(|at| ["None", "True", "False"][at]);
                options.push(self.lark.regexes.literal(&value.to_string()));
                options.extend(python.map(|text| self.lark.regexes.literal(text)));
            }
        }
        self.lark.regexes.or(&options)
    }

    /// The values that take rules.
    fn compound(&mut self, shape: &Shape) -> Vec<Symbol> {
        let is_compound = |value: &&Value| value.is_array() || value.is_object();
        let Some(mut listed) = shape.values() else {
            if shape.items("except").any(|banned| is_compound(&banned)) {
                self.shapes.loosen(shape.place(), "not");
            }
            let mut options = Vec::from_iter(self.multiple(shape));
            options.extend((shape.types & types::ARRAY != 0).then(|| self.array(shape)));
            options.extend((shape.types & types::OBJECT != 0).then(|| self.object(shape)));
            return options;
        };
        listed.retain(is_compound);
        if !listed.is_empty() && shape.keywords().any(|keyword| keyword != "enum") {
            self.shapes.loosen(shape.place(), "enum");
        }
        let mut options = Vec::new();
        for value in listed {
            let mut symbols = Vec::new();
            self.spell(value, &mut symbols);
            if symbols.len() > MAX_CONSTANT || self.is_spent() {
                self.shapes.loosen(shape.place(), "enum");
                return vec![self.value(&[])];
            }
            options.push(self.lark.sequence(&symbols));
        }
        options
    }

    /// A value in the lexemes of any other. One longer lexeme would hide those from the lexer.
    fn spell(&mut self, value: &Value, symbols: &mut Vec<Symbol>) {
        let (open, members, close): (_, Vec<_>, _) = match value {
            Value::Array(items) => ("[", items.iter().map(|item| (None, item)).collect(), "]"),
            Value::Object(named) => (
                "{",
                named.iter().map(|(key, item)| (Some(key), item)).collect(),
                "}",
            ),
            scalar => return symbols.push(self.lark.text(&scalar.to_string())),
        };
        symbols.push(self.lark.text(open));
        for (index, (key, item)) in members.into_iter().enumerate() {
            symbols.extend((index > 0).then_some(self.comma));
            if let Some(key) = key {
                symbols.extend([
                    self.lark.text(&Value::from(key.as_str()).to_string()),
                    self.colon,
                ]);
            }
            self.spell(item, symbols);
        }
        symbols.push(self.lark.text(close));
    }
}
