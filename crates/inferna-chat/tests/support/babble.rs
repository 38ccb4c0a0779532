//! Whatever a grammar allows must be read as valid.

use inferna_core::{Grammar, Token, Tokenizer};
use proptest::prelude::*;
use proptest::test_runner::TestRng;
use serde_json::Value;

use super::{END, Model, tools};

fn assert_valid((name, arguments): &(String, Value)) {
    let fits = |(key, value): (&String, &Value)| match key.as_str() {
        "city" => value.is_string(),
        "days" => (1..=9).contains(&value.as_u64().unwrap()),
        "hourly" => value.is_boolean(),
        "origin" if value.is_string() => value == "here",
        "near" | "origin" => {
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
    /// Reads `count` random replies under each kind of rule. Returns whether any had reasoning.
    pub fn check_babble(&self, count: usize, rng: &mut TestRng) -> bool {
        let mut reasoned = false;
        for (thinking, choice, regex, budget) in [
            (true, "required", None, None),
            (true, "required", None, Some(5)),
            (false, "required", None, None),
            (true, "auto", None, None),
            (true, "auto", Some("[0-9]{3}"), None),
            (true, "none", Some("[0-9]{3}"), None),
        ] {
            let tools = tools(choice);
            let (opening, _) = self.prompt(Some(&tools), thinking).unwrap();
            let grammar = self.grammar(opening, Some(&tools), regex, budget);
            for _ in 0..count {
                let tokens = self.babble(&*grammar, rng);
                let reply = self.read(opening, Some(&tools), regex.is_some(), &tokens);
                reply.calls.iter().for_each(assert_valid);
                reasoned |= !reply.reasoning.is_empty();
                let fits = match (choice, regex) {
                    ("required", _) => !reply.calls.is_empty() && reply.text.is_empty(),
                    (_, Some(_)) => reply.text.len() == if reply.calls.is_empty() { 3 } else { 0 },
                    _ => true,
                };
                let written = Vec::from_iter(
                    tokens
                        .iter()
                        .flat_map(|&token| self.vocabulary.piece(token)),
                );
                let written = String::from_utf8_lossy(&written);
                assert!(
                    fits && (thinking || reply.reasoning.is_empty()),
                    "{} {choice} {written:?} {reply:?}",
                    self.name
                );
            }
        }
        reasoned
    }

    /// A model that knows nothing, and likes quotes and markup enough to come to an end.
    fn babble(&self, grammar: &dyn Grammar, rng: &mut TestRng) -> Vec<Token> {
        let call = self.format.call_format().unwrap_or("<tool_call>".into());
        let (open, close) = self.format.reasoning_format().unwrap_or_default();
        let after_value = call.split("VALUE").nth(1).unwrap_or_default();
        let tempting = [
            open,
            close,
            close,
            &call,
            after_value,
            after_value,
            "\"",
            "'",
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
