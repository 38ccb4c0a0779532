//! Arrays.

use serde_json::{Value, json};

use super::Writer;
use crate::lark::{Symbol, Unordered};
use crate::schema::{Id, Node, Shape, id, types};

/// The parser has a bit for each value that may come only once.
const MAX_UNIQUE: usize = 64;

/// What the item at an index must fit.
pub(super) fn item(shape: &Shape, index: usize) -> Vec<Id> {
    let own = shape.parts.iter().filter_map(|part| {
        part.keywords["prefixItems"]
            .get(index)
            .or(part.keywords.get("items"))
    });
    let own = Vec::from_iter(own.filter_map(id));
    match own.is_empty() {
        true => shape.all("unevaluatedItems").filter_map(id).collect(),
        false => own,
    }
}

impl Writer<'_> {
    pub(super) fn array(&mut self, shape: &Shape) -> Symbol {
        let (least, most) = shape.counts("Items");
        let prefix = shape
            .all("prefixItems")
            .filter_map(Value::as_array)
            .map(Vec::len)
            .max()
            .unwrap_or(0);
        let [open, close] = self.brackets(["[", "]"]);
        if most.is_some_and(|most| most < least) {
            return self.lark.declare();
        }
        if shape.has("unevaluatedItems") && shape.parts.len() > 1 {
            self.shapes.loosen(shape.place(), "unevaluatedItems");
        }
        let is_unique = shape.all("uniqueItems").any(|unique| unique == true)
            && most.is_none_or(|most| most > 1);
        let contained = Vec::from_iter(shape.all("contains").filter_map(id));
        let needs_one = prefix == 0
            && least <= 1
            && most.is_none()
            && shape.counts("Contains").0 <= 1
            && !shape.has("maxContains");
        let each = item(shape, prefix);
        let distinct = (is_unique && prefix == 0)
            .then(|| self.distinct(&each))
            .flatten();
        if is_unique && distinct.is_none() {
            self.shapes.loosen(shape.place(), "uniqueItems");
        }
        if !contained.is_empty() && (distinct.is_some() || contained.len() > 1 || !needs_one) {
            self.shapes.loosen(shape.place(), "contains");
        }
        let rest = match (distinct, &contained[..]) {
            (Some(once), _) => {
                let members = Unordered {
                    once: &once,
                    required: 0,
                    extra: None,
                    counts: (least, most),
                };
                self.lark.unordered(&members, self.comma, close)
            }
            (None, &[needed]) if needs_one => {
                let (other, one) = (
                    self.value(&each),
                    self.value(&[&each[..], &[needed]].concat()),
                );
                let [before, after] = [[other, self.comma], [self.comma, other]]
                    .map(|pair| self.lark.repeat(&pair, 0, None));
                self.lark.sequence(&[before, one, after, close])
            }
            _ => self.items(shape, prefix as u64, close),
        };
        self.lark.sequence(&[open, rest])
    }

    /// The items and the closing bracket.
    fn items(&mut self, shape: &Shape, prefix: u64, close: Symbol) -> Symbol {
        let (least, most) = shape.counts("Items");
        let (first, comma) = (self.lark.declare(), self.comma);
        let mut rule = first;
        for index in 0..=prefix {
            if index >= least {
                self.lark.add(rule, &[close]);
            }
            if most == Some(index) {
                break;
            }
            let is_spent = self.is_spent();
            let value = self.value(&if is_spent {
                Vec::new()
            } else {
                item(shape, index as usize)
            });
            let mut symbols =
                Vec::from_iter((index > 0).then_some(comma).into_iter().chain([value]));
            if index == prefix || is_spent {
                let others = self.lark.repeat(
                    &[comma, value],
                    least.saturating_sub(index + 1),
                    most.map(|most| most - index - 1),
                );
                symbols.extend([others, close]);
                self.lark.add(rule, &symbols);
                break;
            }
            let next = self.lark.declare();
            symbols.push(next);
            self.lark.add(rule, &symbols);
            rule = next;
        }
        first
    }

    /// A symbol for each value that fits, if there are few.
    fn distinct(&mut self, ids: &[Id]) -> Option<Vec<Symbol>> {
        let mut values: Vec<Value> = Vec::new();
        for shape in self.shapes.of(ids) {
            let listed = match shape.values() {
                Some(listed) => listed.into_iter().take(MAX_UNIQUE + 1).cloned().collect(),
                None if shape.types & !(types::NULL | types::BOOLEAN | types::INTEGER) != 0 => {
                    return None;
                }
                None => {
                    let integers = if shape.types & types::INTEGER == 0 {
                        Vec::new()
                    } else {
                        self.integers(&shape, MAX_UNIQUE)?
                    };
                    let words = [Value::Null, true.into(), false.into()].into_iter();
                    words
                        .filter(|word| types::of(word) & shape.types != 0)
                        .chain(integers)
                        .collect::<Vec<_>>()
                }
            };
            for value in listed {
                if !values.contains(&value) {
                    values.push(value);
                }
            }
            if values.len() > MAX_UNIQUE {
                return None;
            }
        }
        let only = |value| {
            let only = self
                .shapes
                .add(Node::new(types::ALL, json!({"enum": [value]})));
            let (rule, shapes) = (
                self.lark.declare(),
                self.shapes.of(&[ids, &[only]].concat()),
            );
            self.define(rule, &shapes);
            rule
        };
        Some(values.into_iter().map(only).collect())
    }
}
