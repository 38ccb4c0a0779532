//! Objects, and a tool's arguments.

use std::collections::HashMap;

use super::keys::{Member, Others};
use super::{Members, Notation, Quoting, Writer};
use crate::lark::{Mark, Regex, Symbol, Unordered};
use crate::schema::{Id, Shape, types};

/// The parser holds each optional key that could come next. Keys past these are matched together,
/// and so may come in any order, and twice.
const MAX_OPTIONAL: usize = 500;
/// It has a bit for each key that may come in any order.
const MAX_UNORDERED: usize = 64;
/// Rules for counting the members of one object.
const MAX_COUNTING: u64 = 1000;

/// One argument of a tool.
pub struct Field {
    /// Its key.
    pub name: String,
    /// Whether every call has it.
    pub required: bool,
    /// Its value.
    pub value: Symbol,
    /// The name of its type, if it may be any value of that.
    pub free_type: Option<&'static str>,
}

/// How an object's members are written.
#[derive(Clone, Copy)]
pub(super) enum Style<'a> {
    /// In their order, with keys in these quotes.
    Quoted(Quoting),
    Gemma(&'a Mark),
    Marked(&'a Members),
}

impl Style<'_> {
    fn quoting(self) -> Quoting {
        match self {
            Self::Quoted(quoting) => quoting,
            _ => Quoting::None,
        }
    }
}

impl Writer<'_> {
    pub(super) fn object(&mut self, shape: &Shape) -> Symbol {
        let styles = match self.notation {
            Notation::Gemma { quote } => vec![Style::Gemma(quote)],
            other if other.takes_python() => {
                [Quoting::Json, Quoting::Single].map(Style::Quoted).into()
            }
            _ => vec![Style::Quoted(Quoting::Json)],
        };
        let [open, close] = self.brackets(["{", "}"]);
        let written = |style| [open, self.members(shape, style, self.comma, close)];
        let options = Vec::from_iter(styles.into_iter().map(written));
        self.lark.any_of(options)
    }

    pub(super) fn arguments(&mut self, shape: &Shape) -> Symbol {
        if shape.has("enum") {
            self.shapes.loosen(shape.place(), "enum");
        }
        match self.notation {
            Notation::Members(members) => self.arguments_in(members, shape),
            _ => self.object(shape),
        }
    }

    pub(super) fn fields(&mut self, shape: &Shape) -> Option<Vec<Field>> {
        let (listed, others) = self.keys(shape, Quoting::Json);
        if !others.is_empty()
            || shape.counts("Properties") != (0, None)
            || listed.len() > MAX_UNORDERED
        {
            return None;
        }
        let field = |member: Member| {
            let free_type = match &self.shapes.of(&member.ids)[..] {
                [only] if only.parts.is_empty() => types::NAMES
                    .into_iter()
                    .find(|&(_, types)| types == only.types),
                _ => None,
            };
            Field {
                name: member.name,
                required: member.required,
                value: self.value(&member.ids),
                free_type: free_type.map(|(name, _)| name),
            }
        };
        Some(listed.into_iter().map(field).collect())
    }

    /// The members, and then `close`.
    pub(super) fn members(
        &mut self,
        shape: &Shape,
        style: Style<'_>,
        separator: Symbol,
        close: Symbol,
    ) -> Symbol {
        let (mut listed, mut others) = self.keys(shape, style.quoting());
        let (least, most) = shape.counts("Properties");
        let is_ordered = matches!(style, Style::Quoted(_)) || listed.is_empty();
        if !is_ordered {
            listed.sort_by_key(|member| !member.required);
        }
        let (mut once, mut optional) = (Vec::new(), 0);
        let mut surplus: Vec<(Vec<Id>, Vec<Regex>)> = Vec::new();
        for Member {
            name,
            mut ids,
            required,
        } in listed
        {
            let key = style.quoting().literal(&mut self.lark.regexes, &name);
            optional += usize::from(!required);
            let has_room = if is_ordered {
                optional <= MAX_OPTIONAL || required
            } else {
                once.len() < MAX_UNORDERED
            };
            if has_room && !self.is_spent() {
                once.push((self.member(style, key, Some(&name), &ids), required));
                continue;
            }
            self.shapes.loosen(shape.place(), "so many properties");
            if surplus.len() >= MAX_OPTIONAL || self.is_spent() {
                ids.clear();
            }
            match surplus.iter_mut().find(|(known, _)| *known == ids) {
                Some((_, keys)) => keys.push(key),
                None => surplus.push((ids, vec![key])),
            }
        }
        others.extend(surplus.into_iter().map(|(ids, keys)| Others {
            keys: self.lark.regexes.or(&keys),
            ids,
        }));
        let extras = Vec::from_iter(
            others
                .iter()
                .map(|Others { keys, ids }| [self.member(style, *keys, None, ids)]),
        );
        let extra = (!extras.is_empty()).then(|| self.lark.any_of(extras));
        let required = once.iter().filter(|(_, required)| *required).count();
        if most.is_some_and(|most| most < least.max(required as u64)) {
            return self.lark.declare();
        }
        // Bounds that always hold need no counting.
        let least = if least <= required as u64 { 0 } else { least };
        let most = most.filter(|&most| extra.is_some() || most < once.len() as u64);
        let states = most.unwrap_or(least).min(once.len() as u64) * optional as u64;
        let counts = match (least, most) != (0, None)
            && if is_ordered {
                states > MAX_COUNTING
            } else {
                extra.is_some()
            } {
            true => {
                self.shapes
                    .loosen(shape.place(), "minProperties or maxProperties");
                (0, None)
            }
            false => (least, most),
        };
        if is_ordered {
            return self.in_order(&once, extra, counts, [separator, close]);
        }
        let once = Vec::from_iter(once.into_iter().map(|(symbol, _)| symbol));
        self.lark.unordered(
            &Unordered {
                once: &once,
                required,
                extra,
                counts,
            },
            separator,
            close,
        )
    }

    /// A key and its value. `name` is the key, if there is only one.
    fn member(&mut self, style: Style<'_>, keys: Regex, name: Option<&str>, ids: &[Id]) -> Symbol {
        match style {
            Style::Marked(members) => self.marked_member(members, keys, name, ids),
            Style::Gemma(quote) => {
                let plain = self
                    .lark
                    .regexes
                    .parse(r#"[^\s:,"<\[\]{}][^\n:,"<\[\]{}]*"#);
                let key = match name.map(|name| self.lark.regexes.matches(plain, name)) {
                    Some(Some(true)) => vec![Symbol::Terminal(keys)],
                    Some(_) => [self.lark.mark(quote), self.lark.until(keys, quote)].concat(),
                    None => vec![Symbol::Terminal(self.lark.regexes.and(&[keys, plain]))],
                };
                let symbols = [key, vec![self.colon, self.value(ids)]];
                self.lark.sequence(&symbols.concat())
            }
            Style::Quoted(quoting) => {
                let symbols = [
                    Symbol::Terminal(self.quoted(keys, quoting)),
                    self.colon,
                    self.value(ids),
                ];
                self.lark.sequence(&symbols)
            }
        }
    }

    /// Listed members in their order, any extra ones, and `close`.
    fn in_order(
        &mut self,
        listed: &[(Symbol, bool)],
        extra: Option<Symbol>,
        (least, most): (u64, Option<u64>),
        [comma, close]: [Symbol; 2],
    ) -> Symbol {
        let lark = &mut *self.lark;
        let needed = listed
            .iter()
            .rposition(|(_, required)| *required)
            .map_or(0, |last| last + 1);
        let may_end = |next: usize, count: u64| next >= needed && count >= least;
        let (start, first) = (lark.declare(), lark.declare());
        lark.add(start, &[first]);
        if may_end(0, 0) {
            lark.add(start, &[close]);
        }
        // By the count so far, the rule for one or more members from the present one on.
        let mut rules = vec![(0, first)];
        for (index, &(member, required)) in listed.iter().enumerate() {
            let mut next = HashMap::new();
            for (count, rule) in rules.into_iter().filter(|&(count, _)| Some(count) != most) {
                let mut from_next = |count| *next.entry(count).or_insert_with(|| lark.declare());
                let more = (count + 1).min(most.unwrap_or(least));
                let (after, skipping) = (from_next(more), (!required).then(|| from_next(count)));
                let ending = may_end(index + 1, more).then_some(vec![close]);
                match ending {
                    Some(ending) => {
                        let rest = lark.any_of([ending, vec![comma, after]]);
                        lark.add(rule, &[member, rest]);
                    }
                    None => lark.add(rule, &[member, comma, after]),
                }
                skipping
                    .into_iter()
                    .for_each(|skipping| lark.add(rule, &[skipping]));
            }
            rules = Vec::from_iter(next);
            rules.sort_by_key(|&(count, _)| count);
        }
        for (count, rule) in rules.into_iter().filter(|&(count, _)| Some(count) != most) {
            if let Some(extra) = extra {
                let others = lark.repeat(
                    &[comma, extra],
                    least.saturating_sub(count + 1),
                    most.map(|most| most - count - 1),
                );
                lark.add(rule, &[extra, others, close]);
            }
        }
        start
    }
}
