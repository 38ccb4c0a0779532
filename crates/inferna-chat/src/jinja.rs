//! Renders chat templates as Hugging Face transformers does.

use inferna_core::{Error, Result};
use jiff::ZonedDateTime;
use jiff::fmt::strtime;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, ValueKind};
use minijinja::{AutoEscape, Environment, ErrorKind, Value};

use crate::{Renderer, Variables};

const NAME: &str = "chat template";
const MAX_SOURCE_BYTES: usize = 1 << 20;
/// A template comes with a downloaded file, so it gets a few seconds' worth of instructions.
const FUEL: u64 = 200_000_000;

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
        env.set_auto_escape_callback(|_| AutoEscape::None);
        env.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        env.set_fuel(Some(FUEL));
        env.add_filter("tojson", crate::tojson::tojson);
        // minijinja iterates over none, and Python does not.
        env.add_test("iterable", |value: &Value| {
            value.kind() != ValueKind::None && value.try_iter().is_ok()
        });
        env.add_function("raise_exception", |reason: String| -> Result<(), _> {
            Err(invalid(reason))
        });
        env.add_function("strftime_now", move |format: &str| {
            strtime::format(format, &clock()).map_err(|error| invalid(error.to_string()))
        });
        env.add_template_owned(NAME, without_generation_tags(source))
            .map_err(broken)?;
        Ok(Self(env))
    }
}

impl Renderer for Jinja {
    fn render(&self, variables: &Variables) -> Result<String> {
        let template = self.0.get_template(NAME);
        template
            .and_then(|template| template.render(Serde(variables)))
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

fn invalid(reason: String) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, reason)
}

/// transformers' `{% generation %}` block marks text for training, and renders it unchanged.
fn without_generation_tags(source: &str) -> String {
    let rewrite = |tag: &str| {
        let word = tag
            .split_once("%}")
            .map(|(inside, _)| inside.trim_matches(['-', '+', ' ']));
        match word {
            Some("generation") => tag.replacen("generation", "if true", 1),
            Some("endgeneration") => tag.replacen("endgeneration", "endif", 1),
            _ => tag.to_owned(),
        }
    };
    source
        .split("{%")
        .map(rewrite)
        .collect::<Vec<_>>()
        .join("{%")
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
    fn generation_blocks_render_their_contents() {
        assert_eq!(
            render("a {%- generation %}generation{% endgeneration -%} b").unwrap(),
            "agenerationb"
        );
    }

    #[test]
    fn an_endless_template_is_stopped() {
        let endless =
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
        assert!(render(endless).unwrap_err().to_string().contains("fuel"));
    }
}
