//! A value of any type, as the union of its shapes.

use serde_json::Value;

use super::{Notation, Quoting, Writer};
use crate::lark::{Regex, Symbol};
use crate::schema::{ANYTHING, Id, NOTHING, Shape, types};

/// Symbols in one listed array or object.
const MAX_CONSTANT: usize = 5000;

impl Writer<'_> {
    /// Without those that a model would not mean, if there are others.
    pub(super) fn shapes_of(&mut self, ids: &[Id]) -> Vec<Shape> {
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
    pub(super) fn value(&mut self, ids: &[Id]) -> Symbol {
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

    pub(super) fn note_impossible(&mut self, rule: Symbol, shape: &Shape) {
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

    pub(super) fn define(&mut self, rule: Symbol, shapes: &[Shape]) {
        if let Some((members, _)) = self.notation.nested() {
            return self.define_bare(members, rule, shapes);
        }
        let (mut scalars, mut options) = (Vec::new(), Vec::new());
        let python = self.notation.takes_python();
        for shape in shapes {
            if Some(rule) != self.lark.any_value && self.is_spent() {
                options.push(vec![self.value(&[])]);
                break;
            }
            scalars.push(self.scalar(
                shape,
                python || matches!(self.notation, Notation::Gemma { .. }),
            ));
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
                _ if python => scalars.extend(self.python_strings(shape)),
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

    /// The values that are one lexeme, other than strings. Templates write some as Python does.
    pub(super) fn scalar(&mut self, shape: &Shape, as_python: bool) -> Regex {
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
    pub(super) fn compound(&mut self, shape: &Shape) -> Vec<Symbol> {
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
        let [open, close] = self.brackets([open, close]);
        symbols.push(open);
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
        symbols.push(close);
    }
}
