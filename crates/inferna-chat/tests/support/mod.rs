//! A model of bytes that speaks a template's dialect, for the tests and the corpus.
#![allow(dead_code)]

mod babble;
pub mod checks;
pub mod templates;

use std::collections::BTreeSet;
use std::sync::Arc;

use inferna_chat::{
    ChatFormat, Dialect, Escaper, Jinja, Mark, Message, Opening, RenderedPrompt, Spellings, Tools,
    Variables,
};
use inferna_core::{
    CallPart, Constraint, GenerationOptions, Grammar, Piece, Result, Token, Tokenizer,
};
use inferna_grammar::{Compiler, Rule};
use serde_json::{Value, json};

/// What ends a reply in the vocabularies that go with the templates.
const ENDS: &str = "<|im_end|> <|eot_id|> <|eom_id|> <|eot|> </s> <|tool_response> <turn|> <end_of_turn> <|call|> <|calls|> \
    <|return|> <｜end▁of▁sentence｜> <|end_of_text|> <|END_OF_TURN_TOKEN|> <seed:eos> <end_of_sentence> [e~[ <SPECIAL_12> \
    <|role_end|> </assistant> <sep> <｜hy_eos:opensource｜> <|end_of_msg|> <|content_model_end_sampling|> <|ifm|im_end|> \
    <|assistant_end|> <|START_OF_TURN_TOKEN|> <|over|>";
/// Tokens that do not look like tags.
const ODD_TOKENS: [&str; 2] = ["｜DSML｜", "]<]minimax[>["];
pub const END: Token = 256;

/// A token for each byte, one that ends a reply, two that run past markup, and any marks.
pub struct Bytes(Vec<String>);

impl Tokenizer for Bytes {
    fn piece(&self, token: Token) -> Vec<u8> {
        let index = token.checked_sub(END);
        index.map_or(vec![token as u8], |index| {
            self.0[index as usize].clone().into()
        })
    }

    fn is_control(&self, token: Token) -> bool {
        token == END || self.piece(token).starts_with(b"<|")
    }

    fn end_tokens(&self) -> &[Token] {
        &[END]
    }
}

pub struct Model {
    pub name: String,
    pub format: ChatFormat,
    pub dialect: Dialect,
    /// A reply is read byte by byte, and also in two pieces cut at each multiple of this.
    pub split_step: usize,
    vocabulary: Arc<Bytes>,
    compiler: Compiler,
}

pub type Call = (String, Value);

#[derive(Debug, Default, Clone, PartialEq)]
pub struct Reply {
    pub reasoning: String,
    pub text: String,
    pub calls: Vec<Call>,
}

pub fn bytes(text: &str) -> Vec<Token> {
    text.bytes().map(Token::from).collect()
}

/// What a vocabulary would have tokens for, of the markup in `text`.
fn marks_in(text: &str) -> BTreeSet<String> {
    let tag = |(at, open): (usize, &str)| {
        let close = if open == "<" { '>' } else { ']' };
        let tag = &text[at..=at + text[at..].find(close)?];
        let is_mark = match open {
            "<" => ["|", "｜", "think", "tool_call", "arg_", "TOOL"]
                .iter()
                .any(|word| tag.contains(word)),
            _ => {
                tag.len() > 4
                    && tag
                        .chars()
                        .all(|c| c.is_ascii_uppercase() || "[]_/".contains(c))
            }
        };
        let is_whole = !tag[1..].contains([' ', '<', '\n', '{', '\'']) && !tag.contains("DSML");
        (is_mark && is_whole).then(|| tag.to_owned())
    };
    let odd = ODD_TOKENS.into_iter().filter(|token| text.contains(token));
    text.match_indices(['<', '['])
        .filter_map(tag)
        .chain(odd.map(Into::into))
        .collect()
}

pub fn tools(choice: &str) -> Tools {
    let place = json!({"type": "object", "properties": {"lat": {"type": "number"}, "name": {"type": "string", "maxLength": 9}}, "required": ["lat"]});
    let properties = json!({
        "city": {"type": "string", "description": "Where"},
        "days": {"type": "integer", "minimum": 1, "maximum": 9},
        "hourly": {"type": "boolean"},
        "near": {"$ref": "#/$defs/place"},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "origin": {"anyOf": [{"const": "here"}, {"$ref": "#/$defs/place"}]},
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

pub fn turn(content: &str, calls: &[Call]) -> Value {
    let call = |(index, (name, arguments)): (usize, &Call)| json!({"id": format!("call_{index}"), "type": "function", "function": {"name": name, "arguments": arguments.to_string()}});
    json!({"role": "assistant", "content": content, "tool_calls": Vec::from_iter(calls.iter().enumerate().map(call))})
}

impl Model {
    /// A template twice: with its markup as text that arrives byte by byte, and as tokens.
    pub fn both(name: &str, source: &str) -> Result<[Self; 2]> {
        let as_text = Self::new(name, source, BTreeSet::new())?;
        let (open, close) = as_text.format.reasoning_format().unwrap_or_default();
        let call = as_text
            .format
            .call_format()
            .unwrap_or("<tool_call></tool_call>".into());
        let marks = marks_in(&[source, &call, open, close].join(" "));
        Ok([
            as_text,
            Self::new(&format!("{name} with tokens"), source, marks)?,
        ])
    }

    fn new(name: &str, source: &str, marks: BTreeSet<String>) -> Result<Self> {
        let spellings = Spellings {
            bos: "<s>".into(),
            eos: "</s>".into(),
            ends: ENDS
                .split(' ')
                .filter(|end| marks.contains(*end))
                .map(Into::into)
                .collect(),
            all: marks.iter().cloned().collect(),
        };
        let format = ChatFormat::new(Box::new(Jinja::new(source)?), source, &spellings);
        let pieces = ["<eos>", ">x", ">\n"]
            .map(String::from)
            .into_iter()
            .chain(marks);
        let vocabulary = Arc::new(Bytes(pieces.collect()));
        let marks = (END..)
            .zip(&vocabulary.0)
            .skip(3)
            .map(|(token, text)| Mark {
                spelling: text.clone(),
                token,
                control: vocabulary.is_control(token),
            });
        let dialect = Dialect::new(&format, marks, vocabulary.clone());
        let size = 256 + vocabulary.0.len();
        Ok(Self {
            name: name.into(),
            split_step: 37,
            compiler: Compiler::new(&*vocabulary, size, &dialect.tokens(), Box::new(bytes))?,
            format,
            dialect,
            vocabulary,
        })
    }

    pub fn write_with(
        &self,
        messages: Value,
        tools: Option<&Tools>,
        open: bool,
        variables: Value,
    ) -> Result<RenderedPrompt> {
        let variables: Variables = serde_json::from_value(variables).unwrap();
        let messages = Message::list_from_json(messages).unwrap();
        self.format.write(
            &messages,
            tools,
            &Escaper::new([]).unwrap(),
            &variables,
            open,
        )
    }

    pub fn write(
        &self,
        messages: Value,
        tools: Option<&Tools>,
        open: bool,
        thinking: bool,
    ) -> Result<RenderedPrompt> {
        self.write_with(
            messages,
            tools,
            open,
            json!({"enable_thinking": thinking, "thinking": thinking}),
        )
    }

    /// The prompt for a first reply, and where it leaves the reasoning.
    pub fn prompt(&self, tools: Option<&Tools>, thinking: bool) -> Result<(Opening, String)> {
        let mut prompt = self.write(
            json!([{"role": "user", "content": "Weather?"}]),
            tools,
            true,
            thinking,
        )?;
        let (opening, _) = self
            .dialect
            .open(&mut prompt, (!thinking).then_some(false))?;
        Ok((opening, prompt.end().clone()))
    }

    /// The template's own spelling of a turn: where the prompt leaves it, and what the model writes.
    pub fn render(&self, turn: &Value, tools: Option<&Tools>) -> Result<(Opening, String)> {
        let attempt = |thinking| -> Result<_> {
            let messages = json!([{"role": "user", "content": "Weather?"}, turn]);
            let whole = self.write(messages, tools, false, thinking)?.end().clone();
            let (opening, prompt) = self.prompt(tools, thinking)?;
            let [whole, prompt] = [whole, prompt].map(|text| {
                text.rsplit_once("Weather?")
                    .map_or(String::new(), |(_, rest)| rest.into())
            });
            Ok((opening, whole, prompt))
        };
        let (mut opening, mut whole, mut prompt) = attempt(true)?;
        // A template that drops reasoning from the turn starts it as one that has none.
        if !whole.starts_with(&prompt) {
            if let Some(thought) = turn["reasoning_content"]
                .as_str()
                .filter(|thought| whole.contains(*thought))
            {
                prompt = whole[..whole.find(thought).unwrap()].into();
                opening = Opening::Inside(0);
            } else {
                (opening, whole, prompt) = attempt(false)?;
            }
        }
        let reply = whole.strip_prefix(&prompt).unwrap_or_else(|| {
            let same = whole
                .bytes()
                .zip(prompt.bytes())
                .take_while(|(a, b)| a == b)
                .count();
            let shared = &whole[..whole.floor_char_boundary(same)];
            let rest = &whole[shared
                .rfind('<')
                .filter(|&at| !shared[at..].contains('>'))
                .unwrap_or(shared.len())..];
            // The prompt may have more before its last tag than the turn has.
            let last = &prompt[prompt.rfind('<').unwrap_or(0)..];
            rest.strip_prefix(last.trim_end()).unwrap_or(rest)
        });
        let is_harmony = reply.contains("<|message|>") || reply.contains("<|begin|>");
        let ends = ENDS
            .split(' ')
            .chain((!is_harmony).then_some("\n<|end|>"))
            .chain(self.name.contains("Phi").then_some("<|end|>"));
        let end = ends
            .filter_map(|end| reply.find(end))
            .min()
            .unwrap_or(reply.len());
        Ok((
            opening,
            reply[..end]
                .trim_end()
                .trim_end_matches("<|message_sep|>")
                .trim_end()
                .into(),
        ))
    }

    pub fn tokenize(&self, mut text: &str) -> Vec<Token> {
        let mut tokens = Vec::new();
        let used = self.dialect.tokens();
        let spelling = |token: Token| &self.vocabulary.0[(token - END) as usize];
        while let Some(next) = text.chars().next() {
            let mark = used
                .iter()
                .find(|&&token| text.starts_with(spelling(token)));
            let (piece, rest) =
                text.split_at(mark.map_or(next.len_utf8(), |&token| spelling(token).len()));
            tokens.extend(mark.map_or_else(|| bytes(piece), |&token| vec![token]));
            text = rest;
        }
        tokens
    }

    pub fn read(
        &self,
        opening: Opening,
        tools: Option<&Tools>,
        constrained: bool,
        tokens: &[Token],
    ) -> Reply {
        self.read_in(opening, tools, constrained, tokens.chunks(1))
    }

    /// Reads a reply that arrives in these pieces, each of which is one token or only bytes.
    pub fn read_in<'a>(
        &self,
        opening: Opening,
        tools: Option<&Tools>,
        constrained: bool,
        pieces: impl Iterator<Item = &'a [Token]>,
    ) -> Reply {
        let shown = pieces.map(|tokens| {
            let shown = tokens
                .iter()
                .filter(|&&token| !self.vocabulary.is_control(token));
            (
                tokens[0],
                Vec::from_iter(shown.flat_map(|&token| self.vocabulary.piece(token))),
            )
        });
        let pieces = match self.dialect.markup(opening, tools, constrained) {
            Some(markup) => {
                let mut reader = markup.reader(true);
                let pieces =
                    Vec::from_iter(shown.flat_map(|(token, text)| reader.push(token, &text)));
                [pieces, reader.finish(false)].concat()
            }
            None => shown.map(|(_, text)| Piece::Text(text)).collect(),
        };
        let (mut reasoning, mut text, mut calls) = (Vec::new(), Vec::new(), Vec::new());
        let mut parts = Vec::<CallPart>::new();
        for piece in pieces {
            match piece {
                Piece::Reasoning(bytes) => reasoning.extend(bytes),
                Piece::Text(bytes) => text.extend(bytes),
                Piece::CallPart(part) => parts.push(part),
                Piece::Call(call) => {
                    assert!(
                        parts
                            .iter()
                            .all(|it| (&it.id, &it.name) == (&call.id, &call.name)),
                        "{}",
                        self.name
                    );
                    let json = String::from_iter(parts.drain(..).map(|part| part.arguments));
                    let joined = inferna_core::parse_json::<Value>(&json).ok();
                    assert_eq!(
                        joined.as_ref(),
                        Some(&call.arguments),
                        "{}: {json}",
                        self.name
                    );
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

    pub fn grammar(
        &self,
        opening: Opening,
        tools: Option<&Tools>,
        regex: Option<&str>,
        budget: Option<usize>,
    ) -> Arc<dyn Grammar> {
        let answer = regex.map(|regex| self.compiler.compile(Rule::Regex(regex)).unwrap());
        let compile = |_, write: &(dyn Fn() -> _ + Sync)| {
            self.compiler
                .compile(Rule::Tools(&(write() as Result<String>)?))
        };
        let grammar = self
            .dialect
            .grammar(opening, tools, answer, budget, &compile, &|text| {
                Ok(bytes(text))
            });
        grammar.expect(&self.name).unwrap()
    }

    pub fn allowed(&self, constraint: &mut dyn Constraint) -> Vec<Token> {
        let mut logits = vec![0.0; 256 + self.vocabulary.0.len()];
        constraint.mask(&mut logits).expect(&self.name);
        let allowed = (0..).zip(logits).filter(|(_, logit)| *logit == 0.0);
        allowed.map(|(token, _)| token).collect()
    }

    /// How many of the tokens are allowed, with the end of the reply as one more.
    pub fn allowed_of(&self, grammar: &dyn Grammar, tokens: &[Token]) -> usize {
        let mut constraint = grammar.start().unwrap();
        for (index, &token) in tokens.iter().enumerate() {
            if constraint.is_complete() || !self.allowed(&mut *constraint).contains(&token) {
                return index;
            }
            constraint.accept(token).unwrap();
        }
        tokens.len()
            + usize::from(constraint.is_complete() || self.allowed(&mut *constraint).contains(&END))
    }

    pub fn accepts(&self, grammar: &dyn Grammar, tokens: &[Token]) -> bool {
        self.allowed_of(grammar, tokens) > tokens.len()
    }
}
