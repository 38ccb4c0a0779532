//! Arguments that each have markup of their own.

use super::array::item;
use super::object::Style;
use super::{Members, Quoting, Values, Writer};
use crate::lark::{Regex, Symbol};
use crate::schema::{Id, Shape, Types, types};

impl Writer<'_> {
    /// A key and its value. `name` is the key, if there is only one.
    pub(super) fn marked_member(
        &mut self,
        members: &Members,
        keys: Regex,
        name: Option<&str>,
        ids: &[Id],
    ) -> Symbol {
        let rule = self.lark.declare();
        for (types, opened) in &members.opened {
            let regexes = &mut self.lark.regexes;
            let keys = match name {
                Some(_) => keys,
                None => {
                    // Without markup before it, a key must not look like what ends the call.
                    let is_bare = members.open.rest.is_empty() && !members.open.text.contains('<');
                    let plain = regexes.parse(if is_bare {
                        "[a-zA-Z0-9_]+"
                    } else {
                        "[^<>\"\n]+"
                    });
                    regexes.and(&[keys, plain])
                }
            };
            let keys = match name {
                _ if !opened.rest.is_empty() => keys,
                Some(name) if name.contains(&opened.text) => Regex::NO_MATCH,
                Some(_) => keys,
                None => regexes.without(keys, &opened.text),
            };
            let end = regexes.literal(&opened.text);
            let key = Symbol::Terminal(regexes.concat(&[keys, end]));
            let mut symbols = [
                self.lark.mark(&members.open),
                vec![key],
                opened.rest.clone(),
            ]
            .concat();
            match members.values {
                Values::Bare { .. } => symbols.push(self.bare_value(members, ids, *types)),
                Values::Nested { .. } => symbols.push(self.value(ids)),
                Values::Literal { .. } => {
                    symbols.push(self.value(ids));
                    symbols.extend(self.lark.mark(&members.close));
                }
            }
            if let Some(closed) = &members.closed {
                let end = self.lark.regexes.literal(&closed.text);
                symbols.push(Symbol::Terminal(self.lark.regexes.concat(&[keys, end])));
                symbols.extend(&closed.rest);
            }
            self.lark.add(rule, &symbols);
        }
        rule
    }

    /// A value of one of these types, with the mark that closes it.
    fn bare_value(&mut self, members: &Members, ids: &[Id], types: Types) -> Symbol {
        let key = (ids.to_vec(), types);
        if let Some(&symbol) = self.bare_values.get(&key) {
            return symbol;
        }
        let mut shapes = match self.is_spent() {
            true => vec![Shape::of(types::ALL)],
            false => self.shapes_of(ids),
        };
        shapes.iter_mut().for_each(|shape| shape.types &= types);
        let rule = self.lark.declare();
        self.bare_values.insert(key, rule);
        self.define_bare(members, rule, &shapes);
        rule
    }

    pub(super) fn define_bare(&mut self, members: &Members, rule: Symbol, shapes: &[Shape]) {
        let (nested, anything) = (self.notation.nested(), self.lark.regexes.anything());
        let mut texts = Vec::new();
        for shape in shapes {
            let is_spent = Some(rule) != self.lark.any_value && self.is_spent();
            let shape = if is_spent {
                &Shape::of(types::ALL)
            } else {
                shape
            };
            texts.extend([self.scalar(shape, true), self.string(shape, Quoting::None)]);
            let compound = match nested {
                Some((_, item)) => self.children(members, item, shape),
                // Free text matches these too, and the lexer would never leave it for them.
                None if texts.contains(&anything) => break,
                None => self.compound(shape),
            };
            for symbol in compound {
                let symbols = [vec![symbol], self.lark.mark(&members.close)].concat();
                self.lark.add(rule, &symbols);
            }
            if is_spent {
                break;
            }
        }
        let mut texts = match texts.contains(&anything) {
            true => anything,
            false => self.lark.regexes.or(&texts),
        };
        if nested.is_some() && members.open.rest.is_empty() {
            texts = self.lark.regexes.without(texts, &members.open.text);
        }
        let symbols = self.lark.until(texts, &members.close);
        self.lark.add(rule, &symbols);
        if let Some(shape) = shapes
            .first()
            .filter(|shape| shape.types & types::OBJECT == 0)
        {
            self.note_impossible(rule, shape);
        }
    }

    /// The lists and objects that are written as members.
    fn children(&mut self, members: &Members, item_key: &str, shape: &Shape) -> Vec<Symbol> {
        let mut options = Vec::from_iter(self.multiple(shape));
        let allowed = shape.possible_types();
        if allowed & types::OBJECT != 0 {
            options.push(self.arguments_in(members, shape));
        }
        if allowed & types::ARRAY != 0 {
            let ids = if shape.has("prefixItems") {
                Vec::new()
            } else {
                item(shape, 0)
            };
            let key = self.lark.regexes.literal(item_key);
            let one = self.marked_member(members, key, Some(item_key), &ids);
            let (least, most) = shape.counts("Items");
            options.push(self.lark.repeat(&[one], least, most));
        }
        options
    }

    pub(super) fn arguments_in(&mut self, members: &Members, shape: &Shape) -> Symbol {
        let separator = self.lark.mark(&members.separator);
        let (separator, nothing) = (self.lark.sequence(&separator), self.lark.text(""));
        self.members(shape, Style::Marked(members), separator, nothing)
    }
}
