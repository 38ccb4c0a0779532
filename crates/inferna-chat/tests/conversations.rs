//! Conversations are fitted to templates that would refuse, drop or misplace a message.

mod support;

use inferna_chat::Opening;
use serde_json::{Value, json};
use support::templates::{calls, template};
use support::{Model, Reply, turn};

const CALL: [&str; 4] = ["", "<act>NAME JSON</act>", "", ""];

fn model(source: &str) -> Model {
    let [model, _] = Model::both("ours", source).unwrap();
    model
}

/// The template of plain turns, with this before each of them.
fn guarded(guard: &str) -> String {
    let source = template(&format!("{{{{ m.content }}}}{}", calls(CALL)), "");
    source.replace("in messages %}", &format!("in messages %}}{guard}"))
}

fn written(model: &Model, messages: Value) -> String {
    let text = model
        .write(messages, None, true, true)
        .unwrap()
        .end()
        .clone();
    text.replace("<|im_start|>", "")
        .replace("<|im_end|>", "|")
        .replace('\n', " ")
}

fn said(role: &str, text: &str) -> Value {
    json!({"role": role, "content": text})
}

#[test]
fn later_system_messages_are_kept_and_leave_the_first_alone() {
    let hoisted = "{% for m in messages if m.role == 'system' %}<|im_start|>system\n{{ m.content }}<|im_end|>{% endfor %}";
    let skip_all = guarded("{% if m.role == 'system' %}{% continue %}{% endif %}");
    for source in [
        guarded(
            "{% if m.role == 'system' and not loop.first %}{{ raise_exception('no') }}{% endif %}",
        ),
        guarded("{% if m.role == 'system' and not loop.first %}{% continue %}{% endif %}"),
        format!("{hoisted}{skip_all}"),
        format!(
            "{}{skip_all}",
            hoisted.replace(
                "messages if m.role == 'system'",
                "(messages | selectattr('role', 'eq', 'system') | list)[-1:]"
            )
        ),
    ] {
        let model = model(&source);
        model.check_messages().unwrap();
        let messages = json!([
            said("system", "a"),
            said("user", "b"),
            said("assistant", "c"),
            said("system", "d")
        ]);
        assert_eq!(
            written(&model, messages),
            "system a|user b|assistant c|user d|assistant "
        );
    }
    let messages = json!([
        said("system", "a"),
        said("system", "b"),
        said("user", "c"),
        said("system", "d")
    ]);
    assert_eq!(
        written(&model(&guarded("")), messages),
        "system a|system b|user c|system d|assistant "
    );
}

#[test]
fn a_user_can_speak_after_a_result() {
    let strict = "{% if m.role == 'user' and not loop.first and loop.previtem.role != 'assistant' %}{{ raise_exception('no') }}{% endif %}\
        {% if not m.content and not m.tool_calls %}{{ raise_exception('empty') }}{% endif %}";
    let model = model(&guarded(strict));
    model.check_messages().unwrap();
    let messages = json!([
        said("user", "a"),
        turn("", &[("f".into(), json!({}))]),
        said("tool", "b"),
        said("user", "c")
    ]);
    assert_eq!(
        written(&model, messages),
        "user a|assistant <act>f {}</act>|tool b|assistant  |user c|assistant "
    );
}

#[test]
fn text_that_comes_with_a_call_stays_before_it() {
    let messages = json!([
        said("user", "a"),
        turn("Wait.", &[("f".into(), json!({}))]),
        said("tool", "b")
    ]);
    let dropped = format!("{{{{ m.content if not m.tool_calls }}}}{}", calls(CALL));
    for turn in [dropped, calls(CALL) + "{{ m.content }}"] {
        let model = model(&template(&turn, ""));
        model.check_messages().unwrap();
        assert_eq!(
            written(&model, messages.clone()),
            "user a|assistant Wait.<act>f {}</act>|tool b|assistant "
        );
    }
    // This one ends the model's turn if that has text, and opens none after a result.
    let source = format!(
        "{{% for m in messages %}}{{% if m.role == 'tool' %}}<got>{{{{ m.content }}}}</got>{{{{ '<|im_end|>' if loop.previtem.content }}}}\
         {{% else %}}{{{{ m.role }}}} {{{{ m.content }}}}{}{{{{ '<|im_end|>' if not m.tool_calls }}}}{{% endif %}}{{% endfor %}}\
         {{{{ 'assistant ' if add_generation_prompt and messages[-1].role != 'tool' }}}}",
        calls(CALL)
    );
    assert_eq!(
        written(&model(&source), messages),
        "user a|assistant Wait.<act>f {}</act><got>b</got>"
    );
}

#[test]
fn turns_that_a_template_skips_are_given_to_it_another_way() {
    for test in [
        "m.role == 'tool'",
        "m.role == 'system'",
        "not loop.first and m.role != 'tool' and loop.previtem.role == m.role",
    ] {
        let source = guarded(&format!("{{% if {test} %}}{{% continue %}}{{% endif %}}"));
        model(&source).check_messages().expect(test);
    }
}

#[test]
fn an_effort_becomes_the_nearest_that_the_template_takes() {
    for name in ["reasoning_effort", "thinking_effort"] {
        let check = "{% if E is defined and E not in ['low', 'medium', 'xhigh'] %}{{ raise_exception('no') }}{% endif %}{{ E }}:";
        let model = model(&(check.replace('E', name) + &guarded("")));
        let effort = |level: &str| {
            let prompt = model.write_with(
                json!([said("user", "a")]),
                None,
                true,
                json!({"reasoning_effort": level}),
            );
            prompt
                .ok()
                .map(|mut prompt| prompt.end().split(':').next().unwrap().to_owned())
        };
        let found = ["minimal", "low", "medium", "high", "max", "heroic"].map(effort);
        let expected = [
            Some("low"),
            Some("low"),
            Some("medium"),
            Some("xhigh"),
            Some("xhigh"),
            None,
        ];
        assert_eq!(found.each_ref().map(Option::as_deref), expected);
    }
}

#[test]
fn an_effort_may_switch_reasoning_on_and_choose_its_tags() {
    let prompt = "{{ {'low': '<think_fast>', 'medium': '<think>'}.get(reasoning_effort, '<think></think>') }}";
    let model = model(&template(
        "<think>{{ m.reasoning_content }}</think>{{ m.content }}",
        prompt,
    ));
    assert_eq!(
        [true, false].map(|on| model.prompt(None, on).unwrap().0),
        [Opening::Inside(0), Opening::Past]
    );
    let mut prompt = model
        .write_with(
            json!([said("user", "a")]),
            None,
            true,
            json!({"reasoning_effort": "low"}),
        )
        .unwrap();
    let (opening, _) = model.dialect.open(&mut prompt, None).unwrap();
    let expected = Reply {
        reasoning: "a".into(),
        text: "b".into(),
        calls: vec![],
    };
    model
        .check_reply(opening, None, "a</think_fast>b", &expected)
        .unwrap();
}
