//! A template's calls and reasoning are read back, and enforced.

mod support;

use std::path::Path;

use inferna_chat::Opening;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng, TestRunner};
use serde_json::json;
use support::checks::sample_calls;
use support::templates::{calls, of_calls, of_reasoning, template};
use support::{Model, Reply, tools, turn};

/// Each template, and whether it knows reasoning.
const PUBLISHED: [(&str, bool); 12] = [
    ("meta-llama-Llama-3.2-3B-Instruct", false),
    ("Qwen-Qwen2.5-7B-Instruct", false),
    ("Qwen-Qwen3-0.6B", true),
    ("Qwen3-Coder", false),
    ("Qwen3.5-4B", true),
    ("mistralai-Mistral-Nemo-Instruct-2407", false),
    ("google-gemma-4-31B-it", true),
    ("deepseek-ai-DeepSeek-V3.1", true),
    ("openai-gpt-oss-120b", true),
    ("HuggingFaceTB-SmolLM3-3B", true),
    ("google-gemma-2-2b-it", false),
    ("microsoft-Phi-3.5-mini-instruct", false),
];
const CITY: &str = r#"([a-c1 鬱🦀"'\\{}\[\]<>,:\n]|null|"name": ){0,12}"#;

fn models<'a>(templates: impl Iterator<Item = (&'a str, String)>) -> impl Iterator<Item = Model> {
    templates.flat_map(|(name, source)| Model::both(name, &source).expect(name))
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

/// All that holds for any template.
fn check(model: &Model, reasons: bool, cases: u32) {
    let name = &model.name;
    let round_trip = |city: String| {
        model
            .check_calls(&sample_calls(&city))
            .map_err(TestCaseError::fail)
    };
    TestRunner::new(config(cases))
        .run(&CITY, round_trip)
        .expect(name);
    model.check_reasoning().expect(name);
    model.check_messages().expect(name);
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32]);
    let reasoned = model.check_babble(cases as usize + 2, &mut rng);
    assert_eq!(
        (reasoned, model.dialect.reasons()),
        (reasons, reasons),
        "{name}"
    );

    let auto = tools("auto");
    assert!(
        model.prompt(Some(&auto), true).unwrap().1.contains("Qx7"),
        "{name} is not shown its tools"
    );
    let almost = r#"{"name": "Ada", "parameters": 1} <tool"#;
    let [call, text] = [turn("", &[("get".into(), json!({}))]), turn(almost, &[])]
        .map(|turn| model.render(&turn, Some(&auto)).unwrap());
    let expected = Reply {
        text: almost.into(),
        ..Reply::default()
    };
    model
        .check_reply(text.0, Some(&auto), &text.1, &expected)
        .expect(name);
    for (choice, expected) in [
        ("required", [true, false]),
        ("none", [false, true]),
        ("get", [true, false]),
        ("get_weather", [false, false]),
    ] {
        let found = [&call, &text].map(|(opening, reply)| {
            let grammar = model.grammar(*opening, Some(&tools(choice)), None, None);
            model.accepts(&*grammar, &model.tokenize(reply))
        });
        assert_eq!(found, expected, "{name} {choice}");
    }
}

#[test]
fn each_kind_of_call_is_worked_out() {
    for model in models(of_calls()) {
        assert!(model.format.call_format().is_some(), "{}", model.name);
        check(&model, false, 2);
    }
}

#[test]
fn each_kind_of_reasoning_is_worked_out() {
    models(of_reasoning()).for_each(|model| check(&model, true, 2));
}

#[test]
#[ignore = "needs ../shared"]
fn published_templates_are_worked_out() {
    let folder = Path::new("../../../shared/reference/templates");
    for (name, reasons) in PUBLISHED {
        let source = std::fs::read_to_string(folder.join(format!("{name}.jinja"))).unwrap();
        models([(name, source)].into_iter()).for_each(|model| check(&model, reasons, 4));
    }
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn markup_that_nobody_has_used_yet_is_worked_out(
        [open, close] in select(vec![["<|W|>", "<|/W|>"], ["<W>", "</W>"], ["[W]", "[/W]"], ["<｜W▁on｜>", "<｜W▁off｜>"]]),
        gaps in prop::array::uniform6(select(vec!["", "\n", " ", "\n\n"])),
        has_section: bool,
        notation in 0..4usize,
    ) {
        let [section, call, key, value] = ["ALL", "ONE", "LEFT", "RIGHT"].map(|word| [open, close].map(|tag| tag.replace('W', word)));
        let [a, b, c, d, e, f] = gaps;
        let arguments = [
            format!("NAME{a}JSON"),
            format!(r#"{{"name": "NAME",{a}"input": JSON}}"#),
            format!("NAME{a}EACH({}KEY{}{b}{}BARE{}{c})EACH", key[0], key[1], value[0], value[1]),
            format!("NAME(EACH(KEY={{{{ v | tojson }}}}COMMA)EACH){a}"),
        ];
        let call = format!("{}{d}{}{}", call[0], arguments[notation], call[1]);
        let section = [format!("{}{e}", section[0]), format!("{f}{}", section[1])].map(|mark| if has_section { mark } else { String::new() });
        let source = template(&format!("{{{{ m.content }}}}{}", calls([&section[0], &call, f, &section[1]])), "");
        for model in Model::both("random", &source).unwrap() {
            prop_assert!(model.format.call_format().is_some(), "{source}");
            prop_assert_eq!(model.check_calls(&sample_calls("a \"b\"")), Ok(()));
        }
    }
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn a_template_of_any_markup_is_worked_out_or_taken_as_generic(
        parts in prop::array::uniform9(r#"(<\|a\|>|</b>|<b>|\[C\]|[<>é"':,=1 \n]|x){0,3}"#),
        value in select(vec!["BARE", "{{ v }}", "{{ v | tojson }}", "{{ v }}KEY"]),
    ) {
        let [a, b, c, d, e, f, g, h, i] = &parts;
        let call = format!("{b}NAME{c}EACH({d}KEY{e}{value}{f})EACH{g}");
        let turn = format!("{h}{{{{ m.reasoning_content }}}}{i}{{{{ m.content }}}}{}", calls([a, &call, h, i]));
        for model in Model::both("random", &template(&turn, a)).unwrap() {
            prop_assert_eq!(model.check_messages(), Ok(()));
            let (opening, _) = model.prompt(None, true).unwrap();
            model.grammar(opening, Some(&tools("auto")), None, Some(3));
        }
    }
}

#[test]
fn a_template_that_only_lists_tools_implies_their_syntax() {
    for (listing, reply) in [
        (
            "Reply with <|tool_call|> and a list: ",
            r#"<|tool_call|>[{"name": "get_weather", "arguments": {"city": "Oslo", "days": 2}}]"#,
        ),
        (
            "List of tools: <|tool_list_start|>",
            r#"<|tool_call_start|>[get_weather(city="Oslo", days=2)]<|tool_call_end|>"#,
        ),
    ] {
        let source =
            template("{{ m.content }}", "").replace("{{ tools", &format!("{listing}{{{{ tools"));
        let calls = vec![("get_weather".into(), json!({"city": "Oslo", "days": 2}))];
        for model in Model::both(listing, &source).unwrap() {
            assert_eq!(model.render(&turn("", &calls), None).unwrap().1, reply);
            check(&model, false, 1);
        }
    }
}

#[test]
fn granite_may_spell_its_trigger_and_name_the_tool_last() {
    let source = template("{{ m.content }}", "").replace("{{ tools", "<|tool_call|>{{ tools");
    let reply = r#"Yes.<tool_call>[{"arguments": {"city": "Oslo", "days": 2}, "name": "get_weather"}, {"arguments": {}, "name": "get"}]"#;
    let expected = Reply {
        text: "Yes.".into(),
        calls: vec![
            ("get_weather".into(), json!({"city": "Oslo", "days": 2})),
            ("get".into(), json!({})),
        ],
        ..Reply::default()
    };
    let tools = tools("auto");
    for model in Model::both("granite", &source).unwrap() {
        model
            .check_reply(Opening::Past, Some(&tools), reply, &expected)
            .unwrap();
        let misnamed = model.tokenize(&reply.replace("get_weather", "get"));
        assert!(!model.accepts(
            &*model.grammar(Opening::Past, Some(&tools), None, None),
            &misnamed
        ));
    }
}

#[test]
fn a_string_in_an_object_may_hold_the_end_of_its_member() {
    // The origin may also be text.
    let place = json!({"lat": 1, "name": "</p></fn>"});
    let calls = [(
        "get_weather".into(),
        json!({"city": "{\"a", "days": 1, "near": place, "origin": place}),
    )];
    let printed = of_calls().filter(|(name, _)| *name == "printed values");
    assert_eq!(
        Vec::from_iter(models(printed).map(|model| model.check_calls(&calls))),
        [Ok(()), Ok(())]
    );
}

#[test]
fn a_call_ends_the_thought_that_it_starts_in() {
    let call = r#"<|act|>[{"tool": "get", "with": {}}]<|acted|>"#;
    for model in models(of_reasoning()) {
        let (opening, _) = model.prompt(None, true).unwrap();
        let (open, _) = model.format.reasoning_format().unwrap();
        let thought = format!(
            "{}Look it up.\n",
            if opening == Opening::Optional {
                open
            } else {
                ""
            }
        );
        let expected = Reply {
            reasoning: "Look it up.".into(),
            calls: vec![("get".into(), json!({}))],
            ..Reply::default()
        };
        for choice in ["auto", "required"] {
            let (tools, reply) = (tools(choice), format!("{thought}{call}"));
            model
                .check_reply(opening, Some(&tools), &reply, &expected)
                .expect(&model.name);
            let wrong = model.tokenize(&reply.replace("get", "got"));
            assert!(!model.accepts(&*model.grammar(opening, Some(&tools), None, None), &wrong));
        }
        let unasked = model.read(
            opening,
            Some(&tools("none")),
            false,
            &model.tokenize(&(thought + call)),
        );
        assert!(unasked.calls.is_empty() && unasked.reasoning.contains("get"));
    }
}

#[test]
fn a_budget_closes_the_thought() {
    for (model, budget) in models(of_reasoning()).zip([0, 1, 7].into_iter().cycle()) {
        let (opening, _) = model.prompt(None, true).unwrap();
        let (open, _) = model.format.reasoning_format().unwrap();
        for regex in [None, Some("z+")] {
            let mut tokens = model.tokenize(if opening == Opening::Optional {
                open
            } else {
                ""
            });
            let mut constraint = model
                .grammar(opening, None, regex, Some(budget))
                .start()
                .unwrap();
            for &token in &tokens {
                assert!(model.allowed(&mut *constraint).contains(&token));
                constraint.accept(token).unwrap();
            }
            // It would write this for ever.
            let mut written = 0;
            while written < 10 {
                let allowed = model.allowed(&mut *constraint);
                let token = if let [only] = allowed[..] {
                    only
                } else {
                    b'z'.into()
                };
                written += usize::from(token == u32::from(b'z'));
                constraint.accept(token).unwrap();
                tokens.push(token);
            }
            let reply = model.read(opening, None, regex.is_some(), &tokens);
            assert_eq!(
                [reply.reasoning, reply.text],
                [budget, 10 - budget].map(|count| "z".repeat(count)),
                "{}",
                model.name
            );
        }
    }
}
