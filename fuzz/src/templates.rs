//! The input is the source of a chat template, which is rendered and has its formats worked out.

use inferna_chat::{ChatFormat, Jinja, Renderer, Spellings};
use inferna_core::Error;
use serde_json::json;

/// The size limit for a conversation as small as the one below, rounded up.
const MAX_OUTPUT_BYTES: usize = 5 << 20;

pub fn seeds() -> Vec<Vec<u8>> {
    [
        "{% for m in messages if m.role != 'system' %}<{{ m.role|upper }}>{{ m.content.strip() }}{% endfor %}",
        "{% set n = namespace(x=[]) %}{% for i in range(9) %}{% set n.x = [n.x, n.x] + [i] * 2 %}{% endfor %}{{ n.x|tojson(indent=2) }}",
        "{% macro f(n) %}{{ f(n - 1) ~ '%3d'|format(n) if n }}{% endmacro %}{% set x %}{{ f(9) }}{% endset %}{{ x.split(' ')|map('indent', 2)|join(x) }}",
        "{% for x in [[1, [2]], 'a'] recursive %}{% if x is sequence %}{{ loop(x[::-1]) }}{% elif x %}{{ dict(a=x)|items|list }}{% endif %}{% endfor %}",
        "{% for m in messages %}<t>{{ m.reasoning_content }}</t>{{ m.content }}{% for c in m.tool_calls %}<c={{ c.function.name }}>{% for k, v in c.function.arguments|items %}<{{ k }}>{{ v }}</{{ k }}>{% endfor %}</c>{% endfor %}<e>{% endfor %}",
    ]
    .map(Vec::from)
    .into()
}

pub fn run(input: &[u8]) -> bool {
    let Ok(source) = std::str::from_utf8(input) else {
        return false;
    };
    let variables = json!({"messages": [{"role": "user", "content": " Hi 🦀"}]});
    let rendered =
        Jinja::new(source).and_then(|jinja| jinja.render(variables.as_object().unwrap()));
    match &rendered {
        Ok(text) => assert!(text.len() < MAX_OUTPUT_BYTES),
        Err(error) => assert!(matches!(error, Error::Template(_))),
    }
    if let Ok(jinja) = Jinja::new(source) {
        let format = ChatFormat::new(Box::new(jinja), source, &Spellings::default());
        assert!(
            format
                .call_format()
                .is_none_or(|call| call.len() < MAX_OUTPUT_BYTES)
        );
    }
    rendered.is_ok()
}
