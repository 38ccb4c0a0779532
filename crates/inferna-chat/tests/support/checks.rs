//! What any template must pass. Each check says what went wrong.

use inferna_chat::{Opening, Tools};
use serde_json::{Value, json};

use super::{Call, END, Model, Reply, tools, turn};

pub type Checked = Result<(), String>;

const THOUGHT: &str = "It is {wet} <there>.";

fn refused(error: inferna_core::Error) -> String {
    error.to_string()
}

/// A call with each type of value, and one with no arguments.
pub fn sample_calls(city: &str) -> Vec<Call> {
    let near = json!({"lat": -4.25, "name": "Zür'ich"});
    let arguments = json!({"city": city, "days": 2, "hourly": true, "near": near, "tags": ["ab", "a"], "zip": "007"});
    vec![("get_weather".into(), arguments), ("get".into(), json!({}))]
}

impl Model {
    /// `reply` is read as `expected` however it is split, and the grammar allows it.
    pub fn check_reply(
        &self,
        opening: Opening,
        tools: Option<&Tools>,
        reply: &str,
        expected: &Reply,
    ) -> Checked {
        let tokens = self.tokenize(reply);
        let is_text = tokens.iter().all(|&token| token < END);
        let halves = (1..tokens.len())
            .step_by(self.split_step)
            .filter(|_| is_text)
            .map(|at| vec![&tokens[..at], &tokens[at..]]);
        for pieces in [tokens.chunks(1).collect()].into_iter().chain(halves) {
            let found = self.read_in(opening, tools, false, Vec::into_iter(pieces));
            if found != *expected {
                return Err(format!("{reply:?} is read as {found:?}"));
            }
        }
        let grammar = tools.map(|tools| self.grammar(opening, Some(tools), None, None));
        match grammar.map(|grammar| self.allowed_of(&*grammar, &tokens)) {
            Some(count) if count <= tokens.len() => Err(format!(
                "the grammar allows only {count} tokens of {reply:?}"
            )),
            _ => Ok(()),
        }
    }

    /// The calls that the template writes in one reply, of these.
    pub fn fitting(&self, calls: &[Call]) -> Result<Vec<Call>, String> {
        let (_, reply) = self
            .render(&turn("", &sample_calls("Oslo")), Some(&tools("auto")))
            .map_err(refused)?;
        let is_parallel = reply.matches("get").count() > reply.matches("get_weather").count()
            && !reply.contains("<|message_sep|>\n\nassistant");
        Ok(calls[..if is_parallel { calls.len() } else { 1 }].into())
    }

    /// Calls come back as the template wrote them, whether the model may call or must.
    pub fn check_calls(&self, calls: &[Call]) -> Checked {
        let calls = self.fitting(calls)?;
        let (opening, reply) = self
            .render(&turn("", &calls), Some(&tools("auto")))
            .map_err(refused)?;
        let expected = Reply {
            calls,
            ..Reply::default()
        };
        ["auto", "required"].into_iter().try_for_each(|choice| {
            self.check_reply(opening, Some(&tools(choice)), &reply, &expected)
        })
    }

    /// Reasoning and text come back apart, with calls and without.
    pub fn check_reasoning(&self) -> Checked {
        let tools = tools("auto");
        let calls = self.fitting(&sample_calls("Oslo"))?;
        for (text, calls, tools) in [
            ("Rain.", vec![], None),
            ("Rain.", vec![], Some(&tools)),
            ("", calls.clone(), Some(&tools)),
            ("I will {look}.", calls, Some(&tools)),
        ] {
            let mut turn = turn(text, &calls);
            turn["reasoning_content"] = THOUGHT.into();
            let (opening, reply) = self.render(&turn, tools).map_err(refused)?;
            // Some formats have text and calls in turns of their own, or go on with a last turn.
            let is_apart = !text.is_empty()
                && !calls.is_empty()
                && (!reply.contains(text)
                    || !reply.contains("Oslo")
                    || reply.find(text) < reply.find(THOUGHT));
            let close = self.format.reasoning_format().unwrap_or_default().1;
            if is_apart || (matches!(opening, Opening::Inside(_)) && !reply.contains(close)) {
                continue;
            }
            let reasoning = if reply.contains(THOUGHT) { THOUGHT } else { "" };
            let expected = Reply {
                reasoning: reasoning.into(),
                text: text.into(),
                calls,
            };
            self.check_reply(opening, tools, &reply, &expected)?;
        }
        // Many templates write no earlier thought.
        let Some((open, close)) = self.format.reasoning_format() else {
            return Ok(());
        };
        let (opening, _) = self.prompt(None, true).map_err(refused)?;
        let open = if opening == Opening::Optional {
            open
        } else {
            ""
        };
        let expected = Reply {
            reasoning: THOUGHT.into(),
            ..Reply::default()
        };
        self.check_reply(opening, None, &format!("{open}{THOUGHT}{close}"), &expected)
    }

    /// Every message reaches the prompt, and a late system message leaves its start alone.
    pub fn check_messages(&self) -> Checked {
        let [system, user, assistant] = ["system", "user", "assistant"]
            .map(|role| move |text: &str| json!({"role": role, "content": text}));
        let call = |city: &str| ("get_weather".to_owned(), json!({"city": city, "days": 1}));
        let result = |index: usize, text: &str| json!({"role": "tool", "tool_call_id": format!("call_{index}"), "content": text});
        let start = [system("Qz1"), user("Qz2"), assistant("Qz3"), user("Qz4")];
        let called = [user("Qz1"), turn("Qz2", &[call("Qz3")]), result(0, "Qz4")];
        let conversations: [(&[Value], Vec<Value>); 10] = [
            (&start, vec![system("Qz5")]),
            (
                &start[1..],
                vec![system("Qz5"), assistant("Qz6"), user("Qz7")],
            ),
            (&start[..1], vec![system("Qz2"), system("Qz3"), user("Qz4")]),
            (
                &start,
                vec![user("Qz5"), assistant("Qz6"), assistant("Qz7"), user("Qz8")],
            ),
            (&called, vec![]),
            (&called, vec![user("Qz5")]),
            (
                &called,
                vec![
                    system("Qz5"),
                    turn("", &[call("Qz6")]),
                    result(0, "Qz7"),
                    assistant("Qz8"),
                    user("Qz9"),
                ],
            ),
            (&called[..2], vec![system("Qz5"), result(0, "Qz4")]),
            (
                &called[..1],
                vec![
                    turn("", &[call("Qz2"), call("Qz3")]),
                    result(0, "Qz4"),
                    result(1, "Qz5"),
                ],
            ),
            (&start, vec![result(0, "Qz5")]),
        ];
        for tools in [Some(&tools("auto")), None] {
            let write = |messages: &[Value]| {
                self.write(json!(messages), tools, true, false)
                    .map(|mut prompt| prompt.end().clone())
                    .map_err(refused)
            };
            for (first, rest) in &conversations {
                let messages = [first, &rest[..]].concat();
                let (given, text) = (json!(messages).to_string(), write(&messages)?);
                let mut words = (1..=9).map(|number| format!("Qz{number}"));
                if let Some(lost) = words.find(|word| given.contains(word) && !text.contains(word))
                {
                    return Err(format!("{lost} of {given} is not in {text:?}"));
                }
            }
            let (before, after) = (
                write(&start)?,
                write(&[&start[..], &[system("Qz5")]].concat())?,
            );
            if before.split("Qz3").next() != after.split("Qz3").next() {
                return Err(format!(
                    "a late system message changes {before:?} to {after:?}"
                ));
            }
        }
        Ok(())
    }
}
