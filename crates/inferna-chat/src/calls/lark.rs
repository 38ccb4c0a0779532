//! Writes the Lark grammar that holds a reply to its tools.

use inferna_core::{Error, Result};
use inferna_grammar::Schema;
use serde_json::{Value, json};

use super::Patterns;
use super::shape::{Bare, Strings, alternatives, fields, has_only};
use super::syntax::Notation;
use crate::lexicon::{Symbol, leading_bytes, plain};
use crate::tools::Tool;

const ANYTHING: &str = "/(?s:.*)/";
/// Past this many rules for one tool, or this depth, values are written as JSON.
const MAX_RULES: usize = 500;
const MAX_DEPTH: usize = 6;

/// What a reply may be.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Scope<'a> {
    Calls,
    /// Also text, which starts with these symbols.
    CallsOrText(&'a [Symbol]),
    Text(&'a [Symbol]),
}

pub(crate) fn grammar(patterns: &Patterns, scope: Scope<'_>, parallel: bool) -> Result<String> {
    let mut lark = Lark {
        patterns,
        rules: Vec::new(),
        limit: 0,
    };
    let start = match scope {
        Scope::Calls => format!("{} {}", sequence(&patterns.trigger), lark.calls(parallel)?),
        Scope::Text(opening) => format!("{} {}", sequence(opening), lark.text(opening)),
        Scope::CallsOrText(opening) => {
            let text = lark.text(opening);
            let calls = lark.calls(parallel)?;
            let lead = match patterns.trigger.is_empty() {
                true => String::new(),
                false => lark.until(ANYTHING, &patterns.trigger),
            };
            format!("{} {text} | {lead} {calls}", sequence(opening))
        }
    };
    Ok(format!("start: {start}\n{}", lark.rules.join("\n")))
}

fn quoted(bytes: impl AsRef<[u8]>) -> String {
    json!(String::from_utf8_lossy(bytes.as_ref())).to_string()
}

fn sequence(symbols: &[Symbol]) -> String {
    let runs = symbols.chunk_by(|a, b| a.byte().and(b.byte()).is_some());
    let item = |run: &[Symbol]| match run[0] {
        Symbol::Byte(_) => quoted(leading_bytes(run)),
        Symbol::Token(token) => format!("<[{token}]>"),
        Symbol::Any => "/[a-zA-Z0-9]/".into(),
    };
    runs.map(item).collect::<Vec<_>>().join(" ")
}

fn any_of(options: impl IntoIterator<Item = String>) -> String {
    format!("({})", options.into_iter().collect::<Vec<_>>().join(" | "))
}

/// The pattern as text, if it has no token. Text cannot spell a token.
fn as_text(pattern: &[Symbol]) -> Option<String> {
    pattern
        .iter()
        .all(|symbol| symbol.byte().is_some())
        .then(|| quoted(leading_bytes(pattern)))
}

struct Lark<'a> {
    patterns: &'a Patterns,
    rules: Vec<String>,
    /// The count of rules at which the present tool has had its share.
    limit: usize,
}

impl Lark<'_> {
    /// A name in capitals makes a terminal, which is matched as one regular expression.
    fn define(&mut self, prefix: &str, attribute: &str, body: &str) -> String {
        let name = format!("{prefix}{}", self.rules.len());
        self.rules.push(format!("{name}{attribute}: {body}"));
        name
    }

    fn rule(&mut self, body: &str) -> String {
        self.define("r", "", body)
    }

    /// Free text in which no call starts.
    fn text(&mut self, opening: &[Symbol]) -> String {
        let Patterns { trigger, .. } = self.patterns;
        let banned = match as_text(trigger) {
            _ if !opening.is_empty() => None,
            Some(_) if trigger.is_empty() => {
                let starts: Vec<_> = self
                    .patterns
                    .starts()
                    .iter()
                    .filter_map(|start| as_text(start))
                    .collect();
                (!starts.is_empty()).then(|| format!(r"/\s*/ {}", any_of(starts)))
            }
            text => text.map(|text| format!("{ANYTHING} {text}")),
        };
        match banned {
            Some(banned) => self.define("T", "", &format!("{ANYTHING} & ~({banned} {ANYTHING})")),
            None => self.define("T", "", ANYTHING),
        }
    }

    /// Text that matches `body`, and then the first `end`.
    fn until(&mut self, body: &str, end: &[Symbol]) -> String {
        let lead = leading_bytes(end).len();
        match as_text(end) {
            Some(end) => {
                let body =
                    self.define("T", "", &format!("{body} & ~({ANYTHING} {end} {ANYTHING})"));
                self.define("r", "[lazy]", &format!("{body} {end}"))
            }
            None => {
                let body = self.define("T", "", &format!("{body} {}", sequence(&end[..lead])));
                format!("{body} {}", sequence(&end[lead..]))
            }
        }
    }

    /// Calls, without their trigger.
    fn calls(&mut self, parallel: bool) -> Result<String> {
        let patterns = self.patterns;
        let tails = patterns.tails.iter().map(|tail| sequence(tail));
        let tail = if patterns.tails == [[]] {
            String::new()
        } else {
            any_of(tails)
        };
        let (mut first, mut later) = (Vec::new(), Vec::new());
        for (tool, heads) in &patterns.heads {
            let arguments = self.arguments(tool)?;
            let rest = self.rule(&format!("{arguments} {tail}"));
            for head in heads {
                let start = [&patterns.open[..], head].concat();
                first.push(format!(
                    "{} {rest}",
                    sequence(&start[patterns.trigger.len()..])
                ));
                let next = patterns.separator.iter().filter(|_| parallel);
                later.extend(
                    next.map(|gap| format!("{} {rest}", sequence(&[&gap[..], head].concat()))),
                );
            }
        }
        let later = if later.is_empty() {
            String::new()
        } else {
            any_of(later) + "*"
        };
        Ok(self.rule(&format!(
            "{} {later} {}",
            any_of(first),
            sequence(&patterns.close)
        )))
    }

    fn arguments(&mut self, tool: &Tool) -> Result<String> {
        let root = &tool.parameters;
        self.limit = self.rules.len() + MAX_RULES;
        // A part of a schema is compiled alone, where such a reference would mean the part.
        let mut rest = root.to_string();
        rest = rest
            .replace(r##""$ref":"#/$defs/"##, "")
            .replace(r##""$ref":"#/definitions/"##, "");
        let divisible = !rest.contains(r#""$ref":""#);
        match self.patterns.notation {
            Notation::Gemma if divisible => Ok(self.gemma(root, root, MAX_DEPTH)),
            Notation::Json | Notation::Gemma => Ok(self.json(root, root)),
            Notation::Xml => self.xml(root).filter(|_| divisible).ok_or_else(|| {
                let reason = format!(
                    "this model writes arguments one by one, so the parameters of {} must be an object \
                     with properties whose names have no spaces or marks, and may refer only to $defs",
                    tool.name
                );
                Error::argument("tools", reason)
            }),
        }
    }

    fn json(&mut self, schema: &Value, root: &Value) -> String {
        let mut schema = match schema {
            Value::Bool(true) => json!({}),
            Value::Object(_) => schema.clone(),
            _ => json!({"allOf": [schema]}),
        };
        for key in ["$defs", "definitions"]
            .into_iter()
            .filter(|key| root.get(key).is_some())
        {
            schema[key] = root[key].clone();
        }
        self.rule(&format!("%json {}", Schema::new(schema).for_generation()))
    }

    fn xml(&mut self, root: &Value) -> Option<String> {
        let [open, opened, close, closed] = &self.patterns.marks[..] else {
            return None;
        };
        let [mut schema] = <[Value; 1]>::try_from(alternatives(root, root)).ok()?;
        schema
            .as_object_mut()?
            .entry("properties")
            .or_insert(json!({}));
        let mut elements = Vec::new();
        for (name, schema, required) in fields(&schema)? {
            let value = match Bare::of(schema, root) {
                Some(Bare { strings, types }) => {
                    let scalars = types.into_iter().filter_map(|kind| match kind {
                        "null" => Some("/null|None/"),
                        "boolean" => Some("/[tT]rue|[fF]alse/"),
                        "integer" => Some("/0|-?[1-9][0-9]{0,17}/"),
                        "number" => {
                            Some(r"/-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?([eE][+-]?[0-9]{1,2})?/")
                        }
                        _ => None,
                    });
                    self.until(
                        &any_of(
                            strings
                                .iter()
                                .map(expression)
                                .chain(scalars.map(Into::into)),
                        ),
                        close,
                    )
                }
                None => format!("{} {}", self.json(schema, root), sequence(close)),
            };
            let start = sequence(&[&open[..], &plain(name), opened].concat());
            elements.push(format!(
                "({start} {value} {}){}",
                sequence(closed),
                if required { "" } else { "?" }
            ));
        }
        Some(elements.join(" "))
    }

    fn gemma(&mut self, schema: &Value, root: &Value, depth: usize) -> String {
        if depth == 0 || self.rules.len() > self.limit {
            return self.json(schema, root);
        }
        let quote = &self.patterns.marks[0];
        let mut options = Vec::new();
        for schema in alternatives(schema, root) {
            if schema == true || has_only(&schema, &[]) {
                options.push(format!(
                    "{} {}",
                    sequence(quote),
                    self.until(ANYTHING, quote)
                ));
            }
            let list = schema["type"] == "array"
                && schema["items"].is_object()
                && has_only(&schema, &["type", "items"]);
            options.push(match (Strings::of(&schema), fields(&schema)) {
                (Some(strings), _) => format!(
                    "{} {}",
                    sequence(quote),
                    self.until(&expression(&strings), quote)
                ),
                (_, Some(fields)) => self.gemma_object(fields, root, depth),
                _ if list => {
                    let item = self.gemma(&schema["items"], root, depth - 1);
                    format!(r#""[" ({item} ("," {item})*)? "]""#)
                }
                _ => self.json(&schema, root),
            });
        }
        self.rule(&any_of(options))
    }

    /// Gemma's template sorts keys, so that is the order it has learnt.
    fn gemma_object(
        &mut self,
        mut fields: Vec<(&str, &Value, bool)>,
        root: &Value,
        depth: usize,
    ) -> String {
        fields.sort_by_key(|(name, ..)| name.to_lowercase());
        // The fields from each one on: when none has been written yet, and when one has.
        let (mut first, mut later) = (quoted("}"), quoted("}"));
        for (name, schema, required) in fields.into_iter().rev() {
            let field = format!(
                "{} {} {later}",
                quoted(format!("{name}:")),
                self.gemma(schema, root, depth - 1)
            );
            let or = |skipped: &str| {
                if required {
                    String::new()
                } else {
                    format!("| {skipped}")
                }
            };
            first = self.rule(&format!("{field} {}", or(&first)));
            later = self.rule(&format!(r#""," {field} {}"#, or(&later)));
        }
        format!(r#""{{" {first}"#)
    }
}

fn expression(strings: &Strings) -> String {
    match strings {
        Strings::Any { least, most } => format!(
            "/(?s:.){{{least},{}}}/",
            most.map_or_else(String::new, |n| n.to_string())
        ),
        Strings::OneOf(texts) => any_of(texts.iter().map(quoted)),
    }
}
