//! Reads a call's arguments, and the tail that follows them.

use inferna_grammar::{
    Members, Notation, Place, Schema, Types, Values, Walk, on_deep_stack, types,
};
use serde_json::{Map, Value, json};

use super::Pattern;
use super::literals::{MAX_DEPTH, Read, json, literal};
use crate::lexicon::{Match, Symbol, after, compare, leading_bytes, leading_text, split};

const MAX_DOUBTS: usize = 4;

pub(super) struct Reader<'a> {
    pub schema: &'a Schema,
    pub tails: &'a [Pattern],
    pub is_last: bool,
}

/// A member's value, before the schema has said what type it is.
enum Content<'a> {
    Known(Value),
    /// With the types that the markup allows it.
    Text(&'a [Symbol], Types),
    Children(Vec<(String, Content<'a>)>),
}

impl Reader<'_> {
    pub fn read<'a>(&self, notation: &Notation<Pattern>, text: &'a [Symbol]) -> Read<'a> {
        let (arguments, rest) = match notation {
            Notation::Json
            | Notation::AsciiJson
            | Notation::CompactJson
            | Notation::IndentedJson => json(text)?,
            Notation::Python => literal(None, text)?,
            Notation::Gemma { quote } => literal(Some(quote), text)?,
            Notation::Members(members) => return self.members(members, text),
        };
        Some((arguments, self.after_tail(rest)?)).filter(|(arguments, _)| arguments.is_object())
    }

    fn after_tail<'a>(&self, text: &'a [Symbol]) -> Option<&'a [Symbol]> {
        let rests = self.tails.iter().filter_map(|tail| after(tail, text));
        rests.min_by_key(|rest| rest.len())
    }

    fn members<'a>(&self, members: &Members<Pattern>, mut text: &'a [Symbol]) -> Read<'a> {
        let mut found = Vec::new();
        let rest = loop {
            let rest = self.after_tail(text);
            if let Some(rest) = rest.filter(|rest| rest.len() < text.len()) {
                break rest;
            }
            let separator = if found.is_empty() {
                &[][..]
            } else {
                &members.separator
            };
            match after(separator, text).and_then(|text| self.member(members, text, MAX_DEPTH)) {
                Some((next, rest)) => {
                    found.push(next);
                    text = rest;
                }
                // Without a tail, only what comes next shows that the call has ended.
                None if self.is_last
                    || compare(&[separator, &members.open].concat(), text) == Match::No =>
                {
                    break rest?;
                }
                None => return None,
            }
        };
        let may_go_on = |(key, content): &(String, _)| match content {
            Content::Text(text, _) => self.may_be_compound(key, text) && unquoted(text).is_none(),
            _ => false,
        };
        let may_go_on = !self.is_last && found.iter().any(may_go_on);
        let arguments = match &members.values {
            Values::Nested { item } => {
                let typed = || {
                    let (mut walk, root) = Walk::new(self.schema);
                    object(&mut walk, &root, item, found)
                };
                on_deep_stack(typed).ok()?
            }
            _ => self.flat(found),
        };
        // What looked like the end of the call may be inside a string of that value.
        (!may_go_on || self.schema.misfit(&arguments).is_none()).then_some((arguments, rest))
    }

    /// The start of the arguments' JSON, as far as no more text can change it.
    pub fn settled(&self, notation: &Notation<Pattern>, text: &[Symbol]) -> String {
        match notation {
            Notation::Json
            | Notation::AsciiJson
            | Notation::CompactJson
            | Notation::IndentedJson => {
                let rest = json(text).map_or(0, |(_, rest)| rest.len());
                whole_characters(&text[..text.len() - rest])
            }
            Notation::Members(members) if matches!(members.values, Values::Bare { .. }) => {
                self.settled_members(members, text)
            }
            _ => String::new(),
        }
    }

    /// It ends with a whole member, or inside a string.
    fn settled_members(&self, members: &Members<Pattern>, mut text: &[Symbol]) -> String {
        let mut settled = String::new();
        let mut add = |key: &str, value: &str| {
            settled += &format!(
                "{}{}:{value}",
                if settled.is_empty() { '{' } else { ',' },
                json!(key)
            );
        };
        while let Some((key, allowed, value)) = open_member(members, text) {
            let is_text = allowed & types::STRING != 0 && self.schema.takes(&key, &json!(""));
            let whole = self.member(members, text, MAX_DEPTH);
            match &whole {
                _ if is_text && self.may_be_compound(&key, value) => break,
                Some(((_, Content::Known(value)), _)) => add(&key, &value.to_string()),
                Some(((_, Content::Text(raw, _)), _)) => match unquoted(raw) {
                    None => add(&key, &json!(leading_text(raw)).to_string()),
                    Some(value)
                        if !is_text
                            && self.schema.takes(&key, &value)
                            && allowed & types::of(&value) != 0 =>
                    {
                        add(&key, &value.to_string())
                    }
                    Some(_) => break,
                },
                None if is_text => {
                    // Its end may be the start of what closes it.
                    let end = split(&members.close, value).map_or(
                        value.len().saturating_sub(members.close.len()),
                        |(raw, _)| raw.len(),
                    );
                    let so_far = whole_characters(&value[..end]);
                    if is_surely_text(&members.values, &so_far) {
                        let quoted = json!(so_far).to_string();
                        add(&key, &quoted[..quoted.len() - 1]);
                    }
                }
                _ => break,
            }
            match whole.and_then(|(_, rest)| after(&members.separator, rest)) {
                Some(rest) => text = rest,
                None => break,
            }
        }
        settled
    }

    /// Whether a value starts as a list or an object does, and the schema takes one.
    fn may_be_compound(&self, key: &str, text: &[Symbol]) -> bool {
        match text.first() {
            Some(Symbol::Byte(b'[')) => self.schema.takes(key, &json!([])),
            Some(Symbol::Byte(b'{')) => self.schema.takes(key, &json!({})),
            _ => false,
        }
    }

    fn member<'a>(
        &self,
        members: &Members<Pattern>,
        text: &'a [Symbol],
        depth: usize,
    ) -> Read<'a, (String, Content<'a>)> {
        let (key, allowed, mut text_left) = open_member(members, text)?;
        let may_be_text = allowed & types::STRING != 0 && self.schema.takes(&key, &json!(""));
        let may_be_compound = self.may_be_compound(&key, text_left);
        let is_compound = may_be_compound && !may_be_text;
        // The start of what closes a text may complete what would open a child.
        let is_child = |text: &[Symbol]| {
            let closes_at = |at: usize| after(&members.close, &text[at..]).is_some();
            after(&members.open, text)
                .is_some_and(|rest| !(0..(text.len() - rest.len()).max(1)).any(closes_at))
        };
        let value_text = text_left;
        let closed_literal = || {
            let (value, rest) = may_be_compound
                .then(|| json(value_text))
                .flatten()
                .or_else(|| literal(None, value_text))?;
            Some((Content::Known(value), after(&members.close, rest)?))
        };
        let (content, mut rest) = match members.values {
            Values::Literal { .. } => closed_literal()?,
            // A string inside a list or an object may hold what closes the member.
            Values::Bare { .. } if is_compound && (!self.is_last || closed_literal().is_some()) => {
                closed_literal()?
            }
            Values::Nested { .. } if is_child(text_left) => {
                let mut children = Vec::new();
                while after(&members.close, text_left).is_none() {
                    let (child, rest) = self.member(members, text_left, depth.checked_sub(1)?)?;
                    children.push(child);
                    text_left = rest;
                }
                (
                    Content::Children(children),
                    after(&members.close, text_left)?,
                )
            }
            _ => {
                let (raw, rest) = split(&members.close, text_left)?;
                let known = verbatim(&members.values, raw).map(Content::Known);
                // What could be text is not, if it is a list or an object that goes on further.
                let longer = may_be_compound.then(closed_literal).flatten();
                longer
                    .filter(|(_, left)| left.len() < rest.len())
                    .unwrap_or((known.unwrap_or(Content::Text(raw, allowed)), rest))
            }
        };
        if let Some(closed) = &members.closed {
            rest = split(closed, rest)?.1;
        }
        Some(((key, content), rest))
    }

    /// Text such as `7` may be a string or not. It is a number where the schema takes one, unless
    /// the call fits only with the string.
    fn flat(&self, found: Vec<(String, Content<'_>)>) -> Value {
        let (mut fields, mut doubtful) = (Map::new(), Vec::new());
        for (name, content) in found {
            let value = match content {
                Content::Known(value) => value,
                Content::Text(text, allowed) => {
                    let raw = Value::from(leading_text(text));
                    let may_be_text = allowed & types::STRING != 0;
                    let parsed = unquoted(text).filter(|value| {
                        !may_be_text
                            || (allowed & types::of(value) != 0 && self.schema.takes(&name, value))
                    });
                    if parsed.is_some() && may_be_text && self.schema.takes(&name, &raw) {
                        doubtful.push((name.clone(), raw.clone()));
                    }
                    parsed.unwrap_or(raw)
                }
                Content::Children(_) => unreachable!("only nested members have children"),
            };
            fields.insert(name, value);
        }
        // The last reading has them all as strings.
        let changes = doubtful.chunks(1).take(MAX_DOUBTS).chain([&doubtful[..]]);
        let mut readings = [&[][..]].into_iter().chain(changes).map(|changes| {
            Value::from_iter(fields.clone().into_iter().chain(changes.iter().cloned()))
        });
        let fitting = (!doubtful.is_empty())
            .then(|| readings.find(|reading| self.schema.misfit(reading).is_none()));
        fitting.flatten().unwrap_or(fields.into())
    }
}

/// A member's key, the types that its markup allows, and the text from its value on.
fn open_member<'a>(
    members: &Members<Pattern>,
    text: &'a [Symbol],
) -> Option<(String, Types, &'a [Symbol])> {
    let text = after(&members.open, text)?;
    (0..text.len()).find_map(|at| {
        let options = members.opened.iter();
        let rests =
            options.filter_map(|(types, opened)| Some((*types, after(opened, &text[at..])?)));
        let (allowed, rest) = rests.min_by_key(|(_, rest)| rest.len())?;
        Some((leading_text(&text[..at]), allowed, rest))
    })
}

/// What bare text is, if it can be something other than a string.
fn unquoted(text: &[Symbol]) -> Option<Value> {
    let (value, rest) = json(text).or_else(|| literal(None, text))?;
    (rest.is_empty() && !value.is_string()).then_some(value)
}

/// Whether bare text that starts so is a string as it stands, however it goes on.
fn is_surely_text(values: &Values, start: &str) -> bool {
    let wrapper = match values {
        Values::Bare {
            verbatim: Some([open, _]),
            ..
        } => Some(open),
        _ => None,
    };
    let may_be_wrapped =
        wrapper.is_some_and(|open| start.starts_with(open) || open.starts_with(start));
    let word = start.trim_start();
    let may_be_number = word
        .chars()
        .all(|c| c.is_ascii_digit() || "+-.eE_".contains(c));
    word.len() > "false".len() && !may_be_number && !may_be_wrapped
}

/// The text before the first token, without a character that is not yet whole.
fn whole_characters(text: &[Symbol]) -> String {
    let bytes = leading_bytes(text);
    bytes
        .utf8_chunks()
        .next()
        .map_or("", |chunk| chunk.valid())
        .into()
}

/// Text that its markup says is a string, whatever it looks like.
fn verbatim(values: &Values, raw: &[Symbol]) -> Option<Value> {
    let Values::Bare {
        verbatim: Some([open, close]),
        ..
    } = values
    else {
        return None;
    };
    Some(
        leading_text(raw)
            .strip_prefix(open)?
            .strip_suffix(close)?
            .into(),
    )
}

fn object(walk: &mut Walk, place: &Place, item: &str, found: Vec<(String, Content<'_>)>) -> Value {
    let field = |(key, content): (String, _)| {
        let inside = walk.enter(place, Some(&key));
        (key, typed(walk, &inside, item, content))
    };
    found.into_iter().map(field).collect()
}

/// A nested member as the type that the schema has in its place.
fn typed(walk: &mut Walk, place: &Place, item: &str, content: Content<'_>) -> Value {
    let takes = |value: &Value| place.types() & types::of(value) != 0;
    match content {
        Content::Known(value) => value,
        Content::Text([], _) => {
            let empty = [json!(""), json!([]), json!({}), Value::Null];
            empty.into_iter().find(takes).unwrap_or(json!(""))
        }
        Content::Text(text, _) => unquoted(text)
            .filter(takes)
            .unwrap_or_else(|| leading_text(text).into()),
        Content::Children(found)
            if takes(&json!([])) && found.iter().all(|(key, _)| key == item) =>
        {
            let inside = walk.enter(place, None);
            let items = found
                .into_iter()
                .map(|(_, content)| typed(walk, &inside, item, content));
            items.collect()
        }
        Content::Children(found) => object(walk, place, item, found),
    }
}
