//! Writes the grammar of a schema's values, in JSON or in a model's notation for arguments.
//!
//! What a grammar cannot enforce, or not within its share of the work, it leaves to the check of
//! the finished value. Values are written breadth first, so the deepest are the first to go.

mod array;
mod keys;
mod members;
mod notation;
mod number;
mod object;
mod pattern;
mod string;
mod value;

use std::collections::{HashMap, VecDeque};

use llguidance::JsonCompileOptions;
use serde_json::Value;

pub use self::notation::{Members, Notation, Values};
pub use self::object::Field;
pub(crate) use self::pattern::search;
pub(crate) use self::string::Quoting;
use crate::lark::{Lark, Symbol};
use crate::limits::TOO_COMPLEX;
use crate::schema::{Budget, Id, Plain, Schema, Shape, Shapes, Types, types};

/// For all the schemas of one grammar, in the units of [`Lark::work`].
const MAX_WORK: u64 = 600_000;
const NEW_LINE: &str = r"\n[ \t]{0,64}";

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
    bare_values: HashMap<(Vec<Id>, Types), Symbol>,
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
        let [mut comma, colon] = match notation {
            Notation::Gemma { .. } | Notation::CompactJson => [",", ":"],
            _ => [", ", ": "],
        }
        .map(|text| lark.text(text));
        if let Notation::IndentedJson = notation {
            comma = Symbol::Terminal(lark.regexes.parse(&format!(",(?: |{NEW_LINE})")));
        }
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

    /// The lexemes for a pair of brackets.
    fn brackets(&mut self, [open, close]: [&str; 2]) -> [Symbol; 2] {
        match self.notation {
            Notation::IndentedJson => [
                format!(r"\{open}(?:{NEW_LINE})?"),
                format!(r"(?:{NEW_LINE})?\{close}"),
            ]
            .map(|pattern| Symbol::Terminal(self.lark.regexes.parse(&pattern))),
            _ => [open, close].map(|text| self.lark.text(text)),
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
}
