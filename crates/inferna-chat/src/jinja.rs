//! Renders chat templates as Hugging Face transformers does.
//!
//! A template comes with a downloaded file, so it is not trusted. `source` bounds what the compiler
//! sees, and `instrument` puts `guards` around the instructions, which hold them to a `budget`.

mod budget;
mod cost;
mod guards;
mod instrument;
mod mutation;
mod source;
mod value;

use std::panic::{AssertUnwindSafe, catch_unwind};

use inferna_core::{Error, Result};
use jiff::ZonedDateTime;
use jiff::fmt::strtime;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, ValueKind, from_args};
use minijinja::{AutoEscape, Environment, ErrorKind, State, Value, machinery};

use self::budget::Budget;
use self::instrument::instrument;
use crate::{Renderer, Variables};

const NAME: &str = "chat template";
const MAX_SOURCE_BYTES: usize = 1 << 20;
const MAX_DATE_FORMAT_BYTES: usize = 1024;

/// A compiled Jinja template.
#[derive(Debug)]
pub struct Jinja(Environment<'static>);

impl Jinja {
    /// Compiles a template whose `strftime_now` gives the local time.
    pub fn new(source: &str) -> Result<Self> {
        Self::with_clock(source, ZonedDateTime::now)
    }

    /// Compiles a template whose `strftime_now` reads `clock`.
    pub fn with_clock(source: &str, clock: fn() -> ZonedDateTime) -> Result<Self> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(Error::Template(
                "the chat template is larger than 1 MiB".into(),
            ));
        }
        let broken = |error| Error::Template(format!("the chat template is not valid: {error}"));
        let mut env = Environment::new();
        let syntax = SyntaxConfig::builder()
            .trim_blocks(true)
            .lstrip_blocks(true)
            .build();
        env.set_syntax(syntax.map_err(broken)?);
        let source = source::prepare(source, env.syntax()).map_err(broken)?;
        env.set_auto_escape_callback(|_| AutoEscape::None);
        env.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        guards::install(&mut env);
        // It prints every variable at once, and transformers does not have it.
        env.remove_global("debug");
        env.add_filter("tojson", |state: &mut State, value: &Value, options| {
            crate::tojson::tojson(value, options, Budget::of(state).max_size)
        });
        // minijinja drops a last newline, and Python does not.
        env.add_filter(
            "indent",
            |text: String, width, first, blank, options: Kwargs| {
                let text = Value::from(text + "\n");
                let (text,) = from_args(std::slice::from_ref(&text))?;
                minijinja::filters::indent(text, width, first, blank, options)
            },
        );
        // Python also makes one from a list of pairs.
        env.add_function("dict", |value: Option<Value>, more: Kwargs| {
            let value = match value {
                Some(pairs) if matches!(pairs.kind(), ValueKind::Seq | ValueKind::Iterable) => {
                    let pair =
                        |pair: Value| Ok((pair.get_item_by_index(0)?, pair.get_item_by_index(1)?));
                    let pairs: Result<Vec<_>, minijinja::Error> =
                        pairs.try_iter()?.map(pair).collect();
                    Some(Value::from_pairs(pairs?))
                }
                other => other,
            };
            minijinja::functions::dict(value, more)
        });
        // minijinja iterates over none, and Python does not.
        env.add_test("iterable", |value: &Value| {
            value.kind() != ValueKind::None && value.try_iter().is_ok()
        });
        env.add_function("raise_exception", |reason: String| -> Result<(), _> {
            Err(invalid(reason))
        });
        env.add_function("strftime_now", move |format: &str| {
            if format.len() > MAX_DATE_FORMAT_BYTES {
                return Err(invalid("a date format is over the limit of 1 KiB"));
            }
            strtime::format(format, &clock()).map_err(|error| invalid(error.to_string()))
        });
        env.add_template_owned(NAME, source).map_err(broken)?;
        Ok(Self(env))
    }

    fn run(&self, variables: &Variables) -> Result<String, minijinja::Error> {
        let template = self.0.get_template(NAME)?;
        let compiled = machinery::get_compiled_template(&template);
        let root = value::from_variables(variables)?;
        // Instructions borrow from the environment, so they cannot be kept beside it.
        let program = instrument(&compiled.instructions, value::shape(&root).size)?;
        let mut text = String::new();
        let mut out = machinery::make_string_output(&mut text);
        let blocks = &compiled.blocks;
        machinery::eval(&self.0, &program, root, blocks, &mut out, AutoEscape::None)?;
        Ok(text)
    }
}

impl Renderer for Jinja {
    fn render(&self, variables: &Variables) -> Result<String> {
        // minijinja panics on a few templates, such as `loop.cycle()` and a `break` inside `with`.
        catch_unwind(AssertUnwindSafe(|| self.run(variables)))
            .unwrap_or_else(|_| Err(invalid("minijinja cannot run it")))
            .map_err(|error| {
                let reason = error
                    .detail()
                    .map_or_else(|| error.to_string(), str::to_owned);
                Error::Template(format!(
                    "the chat template refuses this conversation: {reason}"
                ))
            })
    }
}

fn invalid(reason: impl Into<String>) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, reason.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(source: &str) -> Result<String> {
        Jinja::new(source)?.render(&Variables::new())
    }

    #[test]
    fn tojson_writes_what_python_does() {
        let dump = |options| {
            render(&format!(
                "{{{{ {{'b': ['<é🦀', 1], 'a': {{}}}} | tojson({options}) }}}}"
            ))
        };
        assert_eq!(dump("").unwrap(), r#"{"b": ["<é🦀", 1], "a": {}}"#);
        assert_eq!(
            dump("indent=1").unwrap(),
            "{\n \"b\": [\n  \"<é🦀\",\n  1\n ],\n \"a\": {}\n}"
        );
        assert_eq!(
            dump("sort_keys=true, ensure_ascii=true, separators=(',', ':')").unwrap(),
            r#"{"a":{},"b":["<\u00e9\ud83e\udd80",1]}"#
        );
    }

    #[test]
    fn a_list_in_a_namespace_can_be_a_queue() {
        let source = "{% set q = namespace(ids=[]) %}{% for n in [1, 2, 3] %}\n  {%- set _ = q.ids.append((n * 2) | string) -%}\n\
            {% endfor %}{% set a = q.ids.pop(0) %}{% set b = q.ids.pop() %}{% do q.ids.append('x') %}{{ a }}{{ b }}{{ q.ids | join }}";
        assert_eq!(render(source).unwrap(), "264x");
    }

    #[test]
    fn indent_keeps_a_last_newline() {
        assert_eq!(
            render("{{ 'a\\nb\\n' | indent(2, first=true) }}{{ 'c' | indent }}").unwrap(),
            "  a\n  b\nc"
        );
    }

    #[test]
    fn a_dict_is_made_from_pairs() {
        let source = "{{ dict(({'a': 1} | items | list) + [('b', 2)], c=3) | tojson }}";
        assert_eq!(render(source).unwrap(), r#"{"a": 1, "b": 2, "c": 3}"#);
    }

    #[test]
    fn generation_blocks_render_their_contents() {
        assert_eq!(
            render("a {%- generation %}generation{% endgeneration -%} b").unwrap(),
            "agenerationb"
        );
    }
}
