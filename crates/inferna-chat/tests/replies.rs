//! Each published template's calls and reasoning are read back, and enforced.

use std::path::Path;
use std::sync::Arc;

use inferna_chat::{
    ChatFormat, Dialect, Escaper, Jinja, Mark, Message, Opening, RenderedPrompt, Tools, Variables,
};
use inferna_core::{GenerationOptions, Grammar, Piece, Token, Tokenizer};
use inferna_grammar::{Compiler, Rule};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng, TestRunner};
use serde_json::{Value, json};

/// Each template, whether a reply can have several calls, and whether it knows reasoning.
const TEMPLATES: [(&str, bool, bool); 12] = [
    ("meta-llama-Llama-3.2-3B-Instruct", false, false),
    ("Qwen-Qwen2.5-7B-Instruct", true, false),
    ("Qwen-Qwen3-0.6B", true, true),
    ("Qwen3-Coder", true, false),
    ("Qwen3.5-4B", true, true),
    ("mistralai-Mistral-Nemo-Instruct-2407", true, false),
    ("google-gemma-4-31B-it", true, true),
    ("deepseek-ai-DeepSeek-V3.1", true, true),
    ("openai-gpt-oss-120b", false, true),
    ("HuggingFaceTB-SmolLM3-3B", true, true),
    ("google-gemma-2-2b-it", true, false),
    ("microsoft-Phi-3.5-mini-instruct", true, false),
];
const ENDS: &str = "<|im_end|> <|eot_id|> </s> <|tool_response> <turn|> <｜end▁of▁sentence｜> <|call|> <|return|> <end_of_turn>";
const MARKS: &str = "<think> </think> <tool_call> </tool_call> [TOOL_CALLS] <|tool_call> <tool_call|> <|\"|> <|channel> <channel|> \
    <｜tool▁calls▁begin｜> <｜tool▁calls▁end｜> <｜tool▁call▁begin｜> <｜tool▁call▁end｜> <｜tool▁sep｜> \
    <|channel|> <|message|> <|end|> <|start|> <|constrain|> <|python_tag|>";
const END: Token = 256;

/// A token for each byte, one that ends a reply, two that run past markup, and any marks.
struct Bytes(Vec<&'static str>);

impl Tokenizer for Bytes {
    fn piece(&self, token: Token) -> Vec<u8> {
        token
            .checked_sub(END)
            .map_or(vec![token as u8], |index| self.0[index as usize].into())
    }

    fn is_control(&self, token: Token) -> bool {
        token == END || self.piece(token).starts_with(b"<|")
    }

    fn end_tokens(&self) -> &[Token] {
        &[END]
    }
}

struct Model {
    name: &'static str,
    format: ChatFormat,
    dialect: Dialect,
    vocabulary: Arc<Bytes>,
    compiler: Compiler,
}

#[derive(Debug, Default, PartialEq)]
struct Reply {
    reasoning: String,
    text: String,
    calls: Vec<(String, Value)>,
}

fn bytes(text: &str) -> Vec<Token> {
    text.bytes().map(Token::from).collect()
}

/// Every template twice: with its markup as tokens, and as text that arrives byte by byte.
fn models() -> Vec<(Model, bool, bool)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/reference/templates");
    let make = |((name, parallel, reasons), marks): ((&'static str, bool, bool), &'static str)| {
        let source = std::fs::read_to_string(folder.join(format!("{name}.jinja"))).unwrap();
        let format = ChatFormat::new(Box::new(Jinja::new(&source).unwrap()), "<s>", "</s>");
        let vocabulary = Arc::new(Bytes(
            ["<eos>", ">x", ">\n"]
                .into_iter()
                .chain(marks.split_whitespace())
                .collect(),
        ));
        let marks = (END..).zip(&vocabulary.0).skip(3);
        let marks = marks.map(|(token, text)| Mark {
            spelling: text.to_string(),
            token,
            control: vocabulary.is_control(token),
        });
        let dialect = Dialect::new(&format, &source, marks, vocabulary.clone());
        let compiler = Compiler::new(
            &*vocabulary,
            256 + vocabulary.0.len(),
            &dialect.tokens(),
            Box::new(bytes),
        )
        .unwrap();
        (
            Model {
                name,
                format,
                dialect,
                vocabulary,
                compiler,
            },
            parallel,
            reasons,
        )
    };
    TEMPLATES
        .into_iter()
        .flat_map(|template| [(template, MARKS), (template, "")])
        .map(make)
        .collect()
}

fn tools(choice: &str) -> Tools {
    let place = json!({"type": "object", "properties": {"lat": {"type": "number"}, "name": {"type": "string", "maxLength": 9}}, "required": ["lat"]});
    let properties = json!({
        "city": {"type": "string", "description": "Where"},
        "days": {"type": "integer", "minimum": 1, "maximum": 9},
        "hourly": {"type": "boolean"},
        "near": {"$ref": "#/$defs/place"},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "tags": {"type": "array", "items": {"type": "string", "enum": ["a", "ab"]}},
        "zip": {"type": "string", "pattern": "^[0-9]{3}$"},
    });
    let parameters = json!({"type": "object", "properties": properties, "required": ["city", "days"], "$defs": {"place": place}});
    let list = vec![
        json!({"type": "function", "function": {"name": "get_weather", "description": "Qx7", "parameters": parameters}}),
        json!({"type": "function", "function": {"name": "get"}}),
    ];
    Tools::of(
        &GenerationOptions::new()
            .tools(list)
            .tool_choice(choice.into()),
    )
    .unwrap()
    .unwrap()
}

fn assert_valid((name, arguments): &(String, Value)) {
    let fits = |(key, value): (&String, &Value)| match key.as_str() {
        "city" => value.is_string(),
        "days" => (1..=9).contains(&value.as_u64().unwrap()),
        "hourly" => value.is_boolean(),
        "near" => {
            value["lat"].is_number()
                && value
                    .get("name")
                    .is_none_or(|name| name.as_str().unwrap().chars().count() <= 9)
        }
        "note" => value.is_string() || value.is_null(),
        "tags" => value
            .as_array()
            .unwrap()
            .iter()
            .all(|tag| tag == "a" || tag == "ab"),
        _ => key == "zip" && value.as_str().unwrap().len() == 3,
    };
    let fields = arguments.as_object().unwrap();
    let complete = fields.contains_key("city") && fields.contains_key("days");
    assert!(
        fields.iter().all(fits) && complete == (name == "get_weather"),
        "{name} {arguments}"
    );
}

impl Model {
    fn write(
        &self,
        messages: Value,
        tools: Option<&Tools>,
        open: bool,
        thinking: bool,
    ) -> RenderedPrompt {
        let variables = Variables::from_iter([("enable_thinking".into(), thinking.into())]);
        let messages = Message::list_from_json(messages).unwrap();
        let escaper = Escaper::new([]).unwrap();
        self.format
            .write(&messages, tools, &escaper, &variables, open)
            .expect(self.name)
    }

    /// The template's own spelling of a turn: where the prompt leaves it, and its tokens.
    fn render(&self, turn: Value, tools: &Tools) -> (Opening, Vec<Token>) {
        let user = json!({"role": "user", "content": "Weather?"});
        // A template that drops reasoning from the turn starts it as one that has none.
        let attempt = |thinking| {
            let mut prompt = self.write(json!([user]), Some(tools), true, thinking);
            let whole = self
                .write(json!([user, turn]), Some(tools), false, thinking)
                .end()
                .clone();
            let reply = whole.strip_prefix(prompt.end().as_str())?.to_owned();
            Some((self.dialect.open(&mut prompt, None).unwrap().0, reply))
        };
        let (opening, reply) = attempt(true).or_else(|| attempt(false)).expect(self.name);
        let phi = self.name.contains("Phi").then_some("<|end|>");
        let end = ENDS
            .split(' ')
            .chain(phi)
            .filter_map(|end| reply.find(end))
            .min()
            .expect(self.name);
        (opening, self.tokenize(&reply[..end]))
    }

    fn tokenize(&self, mut text: &str) -> Vec<Token> {
        let mut tokens = Vec::new();
        let used = self.dialect.tokens();
        while let Some(next) = text.chars().next() {
            let mark = (END..)
                .zip(&self.vocabulary.0)
                .find(|(token, mark)| used.contains(token) && text.starts_with(**mark));
            let (piece, rest) = text.split_at(mark.map_or(next.len_utf8(), |(_, mark)| mark.len()));
            tokens.extend(mark.map_or_else(|| bytes(piece), |(token, _)| vec![token]));
            text = rest;
        }
        tokens
    }

    fn read(
        &self,
        opening: Opening,
        tools: Option<&Tools>,
        constrained: bool,
        tokens: &[Token],
    ) -> Reply {
        let shown = |&token: &Token| {
            (
                token,
                if self.vocabulary.is_control(token) {
                    Vec::new()
                } else {
                    self.vocabulary.piece(token)
                },
            )
        };
        let pieces = match self
            .dialect
            .markup(opening, tools, constrained)
            .map(|markup| markup.reader())
        {
            Some(mut reader) => {
                let pieces: Vec<_> = tokens
                    .iter()
                    .map(shown)
                    .flat_map(|(token, text)| reader.push(token, &text))
                    .collect();
                [pieces, reader.finish(false)].concat()
            }
            None => tokens
                .iter()
                .map(|token| Piece::Text(shown(token).1))
                .collect(),
        };
        let (mut reasoning, mut text, mut calls) = (Vec::new(), Vec::new(), Vec::new());
        for piece in pieces {
            match piece {
                Piece::Reasoning(bytes) => reasoning.extend(bytes),
                Piece::Text(bytes) => text.extend(bytes),
                Piece::Call(call) => {
                    assert_eq!(call.error, None, "{}", self.name);
                    calls.push((call.name, call.arguments));
                }
                Piece::Fault(reason) => panic!("{reason}"),
            }
        }
        let [reasoning, text] =
            [reasoning, text].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Reply {
            reasoning,
            text,
            calls,
        }
    }

    fn grammar(
        &self,
        opening: Opening,
        tools: Option<&Tools>,
        regex: Option<&str>,
    ) -> Arc<dyn Grammar> {
        let answer = regex.map(|regex| self.compiler.compile(Rule::Regex(regex)).unwrap());
        let compile = |_, write: &(dyn Fn() -> _ + Sync)| {
            self.compiler
                .compile(Rule::Tools(&(write() as inferna_core::Result<String>)?))
        };
        self.dialect
            .grammar(opening, tools, answer, &compile, &|text| Ok(bytes(text)))
            .expect(self.name)
            .unwrap()
    }

    fn allowed(&self, constraint: &mut dyn inferna_core::Constraint) -> Vec<Token> {
        let mut logits = vec![0.0; 256 + self.vocabulary.0.len()];
        constraint.mask(&mut logits).expect(self.name);
        (0..)
            .zip(logits)
            .filter(|(_, logit)| *logit == 0.0)
            .map(|(token, _)| token)
            .collect()
    }

    fn accepts(&self, grammar: &dyn Grammar, tokens: &[Token]) -> bool {
        let mut constraint = grammar.start().unwrap();
        for &token in tokens {
            if constraint.is_complete() || !self.allowed(&mut *constraint).contains(&token) {
                return false;
            }
            constraint.accept(token).unwrap();
        }
        constraint.is_complete() || self.allowed(&mut *constraint).contains(&END)
    }

    /// A model that knows nothing, and likes quotes and markup enough to come to an end.
    fn babble(&self, grammar: &dyn Grammar, rng: &mut TestRng) -> Vec<Token> {
        let tempting = [
            "</think>",
            "<channel|>",
            "<|end|>",
            "\n</parameter>",
            "<|\"|>",
            "<tool_call>",
            "<think>",
            "\"",
            "}",
            "]",
            ",",
            "\n",
        ];
        let mut constraint = grammar.start().unwrap();
        let mut tokens = Vec::new();
        let mut urge = Vec::new();
        while !constraint.is_complete() {
            let allowed = self.allowed(&mut *constraint);
            if urge.is_empty() && !rng.next_u32().is_multiple_of(3) {
                urge = self.tokenize(tempting[rng.next_u32() as usize % tempting.len()]);
                urge.reverse();
            }
            let wish = if rng.next_u32().is_multiple_of(16) {
                Some(END)
            } else {
                urge.pop()
            };
            let token = wish
                .filter(|token| allowed.contains(token))
                .unwrap_or_else(|| {
                    urge.clear();
                    allowed[rng.next_u32() as usize % allowed.len()]
                });
            if token == END {
                break;
            }
            constraint.accept(token).unwrap();
            tokens.push(token);
            for token in constraint.forced() {
                constraint.accept(token).unwrap();
                tokens.push(token);
            }
        }
        tokens
    }
}

fn turn(content: &str, calls: &[(String, Value)]) -> Value {
    let call = |(index, (name, arguments)): (usize, &(String, Value))| json!({"id": format!("call_{index}"), "type": "function", "function": {"name": name, "arguments": arguments.to_string()}});
    json!({"role": "assistant", "content": content, "tool_calls": Vec::from_iter(calls.iter().enumerate().map(call))})
}

#[test]
#[ignore = "needs ../shared"]
fn a_call_that_a_template_wrote_is_read_back_and_allowed() {
    let tools = tools("auto");
    for (model, parallel, _) in models() {
        let mut runner = TestRunner::new(ProptestConfig {
            cases: 8,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        });
        let text = r#"([a-c1 鬱🦀"\\{}\[\]<>,:\n]|null|"name": ){0,12}"#;
        let result = runner.run(&(text, any::<bool>(), -9.0..9.0f64), |(city, hourly, lat)| {
            let near = json!({"lat": (lat * 4.0).round() / 4.0, "name": "Zürich"});
            let arguments = json!({"city": city, "days": 2, "hourly": hourly, "near": near, "tags": ["ab", "a"]});
            let mut calls = vec![("get_weather".to_owned(), arguments), ("get".into(), json!({}))];
            calls.truncate(1 + usize::from(parallel));
            let (opening, tokens) = model.render(turn("", &calls), &tools);
            prop_assert_eq!(model.read(opening, Some(&tools), false, &tokens), Reply { calls, ..Reply::default() });
            prop_assert!(model.accepts(&*model.grammar(opening, Some(&tools), None), &tokens));
            Ok(())
        });
        result.expect(model.name);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn reasoning_and_text_are_read_apart_from_calls() {
    let tools = tools("auto");
    let calls = vec![("get".to_owned(), json!({}))];
    for (model, parallel, _) in models() {
        let keeps_reasoning = ["Qwen3-0", "Qwen3.5", "gemma-4", "gpt-oss"]
            .iter()
            .any(|name| model.name.contains(name));
        let keeps_text =
            parallel && !model.name.contains("Nemo") && !model.name.contains("gemma-4");
        let expected = Reply {
            reasoning: if keeps_reasoning {
                "A <tool_call\n may help.".into()
            } else {
                String::new()
            },
            text: if keeps_text {
                "I will {look} <it> up.".into()
            } else {
                String::new()
            },
            calls: calls.clone(),
        };
        let mut turn = turn(&expected.text, &calls);
        turn["reasoning_content"] = expected.reasoning.as_str().into();
        let (opening, tokens) = model.render(turn, &tools);
        assert_eq!(
            model.read(opening, Some(&tools), false, &tokens),
            expected,
            "{}",
            model.name
        );
        assert!(
            model.accepts(&*model.grammar(opening, Some(&tools), None), &tokens),
            "{}",
            model.name
        );

        let text = r#"{"name": "Ada", "parameters": 1} <tool"#;
        let (opening, tokens) = model.render(json!({"role": "assistant", "content": text}), &tools);
        assert_eq!(
            model.read(opening, Some(&tools), false, &tokens).text,
            text,
            "{}",
            model.name
        );
        assert!(
            model.accepts(&*model.grammar(opening, Some(&tools), None), &tokens),
            "{}",
            model.name
        );
    }
}

#[test]
#[ignore = "needs ../shared"]
fn tool_choice_decides_what_is_allowed() {
    for (model, ..) in models() {
        let call = model.render(turn("", &[("get".into(), json!({}))]), &tools("auto"));
        let text = model.render(turn("Hi", &[]), &tools("auto"));
        for (choice, expected) in [
            ("required", [true, false]),
            ("none", [false, true]),
            ("get", [true, false]),
            ("get_weather", [false, false]),
        ] {
            let found = [&call, &text].map(|(opening, tokens)| {
                model.accepts(
                    &*model.grammar(*opening, Some(&tools(choice)), None),
                    tokens,
                )
            });
            // Some templates put a newline before a call, which a forced call does without.
            let spaced =
                call.1[0] == Token::from(b'\n') && model.name.contains("Coder") && expected[0];
            assert!(
                found == expected || spaced,
                "{} {choice} {found:?}",
                model.name
            );
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn whatever_a_grammar_allows_is_read_as_valid() {
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32]);
    for (model, _, reasons) in models() {
        let mut reasoned = false;
        for (thinking, choice, regex) in [
            (true, "required", None),
            (false, "required", None),
            (true, "auto", None),
            (true, "auto", Some("[0-9]{3}")),
            (true, "none", Some("[0-9]{3}")),
        ] {
            let tools = tools(choice);
            let mut prompt = model.write(
                json!([{"role": "user", "content": "Hi"}]),
                Some(&tools),
                true,
                thinking,
            );
            assert!(
                prompt.end().contains("Qx7"),
                "{} is not shown its tools",
                model.name
            );
            let (opening, _) = model
                .dialect
                .open(&mut prompt, (!thinking).then_some(false))
                .unwrap();
            let grammar = model.grammar(opening, Some(&tools), regex);
            for _ in 0..10 {
                let reply = model.read(
                    opening,
                    Some(&tools),
                    regex.is_some(),
                    &model.babble(&*grammar, &mut rng),
                );
                reply.calls.iter().for_each(assert_valid);
                reasoned |= !reply.reasoning.is_empty();
                let fits = match (choice, regex) {
                    ("required", _) => !reply.calls.is_empty() && reply.text.is_empty(),
                    (_, Some(_)) => reply.text.len() == if reply.calls.is_empty() { 3 } else { 0 },
                    _ => true,
                };
                assert!(
                    fits && (thinking || reply.reasoning.is_empty()),
                    "{} {choice} {reply:?}",
                    model.name
                );
            }
        }
        assert_eq!(reasoned, reasons, "{}", model.name);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn every_template_takes_a_history_of_parallel_calls() {
    let calls = [
        ("get".to_owned(), json!({})),
        ("get_weather".into(), json!({"city": "Oslo", "days": 1})),
    ];
    let result = |id, text| json!({"role": "tool", "tool_call_id": id, "content": text});
    let messages = json!([{"role": "user", "content": "Hi"}, turn("", &calls), result("call_0", "FIRST"), result("call_1", "SECOND")]);
    for (model, ..) in models() {
        for tools in [Some(&tools("auto")), None] {
            let text = model
                .write(messages.clone(), tools, true, true)
                .end()
                .clone();
            assert!(
                ["Oslo", "FIRST", "SECOND"]
                    .iter()
                    .all(|word| text.contains(word)),
                "{text}"
            );
        }
    }
}
