//! Published templates render as they do in transformers. They belong to others, so they are read
//! from beside the checkout.

use std::path::Path;

use inferna_chat::{Jinja, Renderer};
use serde_json::Value;

#[test]
#[ignore = "needs ../shared"]
fn published_templates_render_as_in_transformers() {
    let folder = Path::new("../../../shared/reference/templates");
    let expected = std::fs::read_to_string(folder.join("expected.json")).unwrap();
    let expected: Value = serde_json::from_str(&expected).unwrap();
    assert_eq!(expected["now"], "2026-01-15T00:00:00");
    let clock = || "2026-01-15T00:00:00Z[UTC]".parse().unwrap();

    let templates = expected["rendered"].as_object().unwrap();
    assert!(!templates.is_empty());
    for (name, cases) in templates {
        let source = std::fs::read_to_string(folder.join(format!("{name}.jinja"))).unwrap();
        let template = Jinja::with_clock(&source, clock).unwrap();
        for (conversation, case) in cases.as_object().unwrap() {
            let mut variables = expected["variables"].as_object().unwrap().clone();
            variables.extend(
                expected["conversations"][conversation]
                    .as_object()
                    .unwrap()
                    .clone(),
            );
            let rendered = template.render(&variables);
            let label = format!("{name}, {conversation}: {rendered:?}");
            assert_eq!(rendered.ok().as_deref(), case["text"].as_str(), "{label}");
        }
    }
}
