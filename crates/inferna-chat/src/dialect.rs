//! One model's markup for reasoning and calls: how a reply opens, is constrained and is read.

use std::sync::Arc;

use inferna_core::{Either, Error, Grammar, Markup, Prefixed, Result, Token, Tokenizer};

use crate::calls::{self, Patterns, Scope, Syntax};
use crate::lexicon::{Lexicon, Mark, Symbol, leading_bytes};
use crate::parser::{Rules, SharedRules, State};
use crate::thinking::{AfterThinking, Ending, Thinking};
use crate::tools::{Choice, Tools};
use crate::{ChatFormat, RenderedPrompt};

/// Where a prompt leaves the model's reasoning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Opening {
    /// The reply may start with some.
    Optional,
    /// The reply starts in the middle of it.
    Inside,
    /// The reply has none.
    Past,
}

/// Compiles the Lark grammar that a function writes. The string tells it from any other.
pub type Compile<'a> =
    &'a dyn Fn(String, &(dyn Fn() -> Result<String> + Sync)) -> Result<Arc<dyn Grammar>>;
/// Tokenizes plain text in the middle of a reply.
pub type Encode<'a> = &'a dyn Fn(&str) -> Result<Vec<Token>>;

/// A template's markup in one model's tokens.
#[derive(Debug)]
pub struct Dialect {
    lexicon: Arc<Lexicon>,
    thinking: Option<(Thinking, Arc<Ending>)>,
    syntax: &'static Syntax,
}

impl Dialect {
    /// Whether the template knows reasoning.
    pub fn reasons(&self) -> bool {
        self.thinking.is_some()
    }

    /// `source` is the template's, and `marks` are all the vocabulary's.
    pub fn new(
        format: &ChatFormat,
        source: &str,
        marks: impl IntoIterator<Item = Mark>,
        tokenizer: Arc<dyn Tokenizer>,
    ) -> Self {
        let thinking = Thinking::of(source);
        let syntax = format.calls.syntax;
        let markup = [
            thinking.map_or_else(Vec::new, |thinking| thinking.markup()),
            syntax.markup(),
        ];
        let lexicon = Arc::new(Lexicon::new(marks, &markup.concat()));
        let ending = |thinking: Thinking| {
            (
                thinking,
                Arc::new(Ending::new(lexicon.pattern(thinking.close), tokenizer)),
            )
        };
        Self {
            thinking: thinking.map(ending),
            lexicon,
            syntax,
        }
    }

    /// The tokens that are markup, and so never part of text that a grammar matches.
    pub fn tokens(&self) -> Vec<Token> {
        self.lexicon.0.iter().map(|mark| mark.token).collect()
    }

    fn answer_opening(&self) -> Vec<Symbol> {
        let opening = self
            .thinking
            .as_ref()
            .and_then(|(thinking, _)| thinking.answers.first());
        self.lexicon.pattern(opening.unwrap_or(&""))
    }

    /// Sees where a prompt leaves the reasoning, and closes that if it is not `wanted`. Also
    /// returns a token to ban, where that is the way to keep the model from starting.
    pub fn open(
        &self,
        prompt: &mut RenderedPrompt,
        wanted: Option<bool>,
    ) -> Result<(Opening, Option<Token>)> {
        let Some((
            Thinking {
                open,
                close,
                bridge,
                answers,
            },
            _,
        )) = &self.thinking
        else {
            return match wanted {
                Some(true) => Err(Error::argument(
                    "reasoning",
                    "this model's template knows no reasoning",
                )),
                _ => Ok((Opening::Past, None)),
            };
        };
        let end = prompt.end();
        let opening = match end.trim_end() {
            text if text.ends_with(open) => Opening::Inside,
            text if text.ends_with(close) => Opening::Past,
            _ => Opening::Optional,
        };
        match (wanted, opening, self.lexicon.pattern(open)[0]) {
            (Some(true), Opening::Past, _) => {
                return Err(Error::argument(
                    "reasoning",
                    "the template turns it off for this conversation",
                ));
            }
            (None | Some(true), ..) | (_, Opening::Past, _) => return Ok((opening, None)),
            // The model may be one that never reasons, and has never seen an empty thought.
            (_, Opening::Optional, Symbol::Token(first)) if answers.is_empty() => {
                return Ok((Opening::Past, Some(first)));
            }
            (_, Opening::Optional, _) => end.extend([*open, close, bridge]),
            (_, Opening::Inside, _) => end.extend([*close, bridge]),
        }
        Ok((Opening::Past, None))
    }

    /// Starts the answer in the prompt, for a reply that can be nothing else.
    pub fn open_answer(&self, prompt: &mut RenderedPrompt) {
        prompt.end().extend(
            self.thinking
                .iter()
                .flat_map(|(thinking, _)| thinking.answers.first().copied()),
        );
    }

    /// How to read a reply. Calls cannot follow an answer that is `constrained`.
    pub fn markup(
        &self,
        opening: Opening,
        tools: Option<&Tools>,
        constrained: bool,
    ) -> Option<Arc<dyn Markup>> {
        let callable = tools.map(Tools::callable).filter(|tools| !tools.is_empty());
        let calls = callable.map(|tools| Patterns::new(self.syntax, &self.lexicon, tools));
        let mut starts = Vec::new();
        starts.extend(
            calls
                .iter()
                .flat_map(Patterns::starts)
                .map(|start| (start, State::Calls)),
        );
        if let Some((thinking, _)) = &self.thinking {
            let mut add = |markup: &str, next| starts.push((self.lexicon.pattern(markup), next));
            if opening == Opening::Optional || !(constrained || tools.is_some()) {
                add(thinking.open, State::Reasoning);
            }
            if !thinking.bridge.trim().is_empty() {
                add(thinking.bridge, State::Start);
            }
            thinking
                .answers
                .iter()
                .for_each(|opening| add(opening, State::Text));
        }
        (self.thinking.is_some() || calls.is_some()).then(|| {
            Arc::new(SharedRules(Arc::new(Rules {
                lexicon: self.lexicon.clone(),
                first: if opening == Opening::Inside {
                    State::Reasoning
                } else {
                    State::Start
                },
                starts,
                end_of_reasoning: self.lexicon.pattern(
                    self.thinking
                        .as_ref()
                        .map_or("", |(thinking, _)| thinking.close),
                ),
                trigger: calls
                    .iter()
                    .filter(|_| !constrained)
                    .flat_map(|calls| calls.trigger.clone())
                    .collect(),
                calls,
            }))) as _
        })
    }

    /// The grammar of a whole reply: free reasoning, and then calls or an `answer`.
    pub fn grammar(
        &self,
        opening: Opening,
        tools: Option<&Tools>,
        answer: Option<Arc<dyn Grammar>>,
        compile: Compile<'_>,
        encode: Encode<'_>,
    ) -> Result<Option<Arc<dyn Grammar>>> {
        let prefixed = |markup: &[Symbol], rest: Arc<dyn Grammar>| -> Result<Arc<dyn Grammar>> {
            let mut tokens = Vec::new();
            for run in markup.chunk_by(|a, b| a.byte().and(b.byte()).is_some()) {
                match run[0] {
                    Symbol::Token(token) => tokens.push(token),
                    _ => tokens.extend(encode(&String::from_utf8_lossy(&leading_bytes(run)))?),
                }
            }
            Ok(Arc::new(Prefixed(tokens, Some(rest))))
        };
        let text = self.answer_opening();
        let answer = answer.map(|answer| prefixed(&text, answer)).transpose()?;
        let of = |tools: &Tools, scope| {
            let named = if tools.choice == Choice::None {
                &tools.list
            } else {
                tools.callable()
            };
            let attempt = |holds_arguments| {
                compile(
                    format!("{scope:?} {holds_arguments} {}", tools.key),
                    &|| {
                        let patterns = Patterns::new(self.syntax, &self.lexicon, named);
                        calls::grammar(&patterns, scope, tools.parallel, holds_arguments)
                    },
                )
            };
            attempt(true).or_else(|error| match error {
                Error::TooLarge { .. } => attempt(false)
                    .inspect(|_| tracing::warn!("{error}; arguments are only checked")),
                other => Err(other),
            })
        };
        let body = match (tools, answer) {
            (None, None) => return Ok(None),
            (
                None
                | Some(Tools {
                    choice: Choice::None,
                    ..
                }),
                Some(answer),
            ) => answer,
            (Some(tools), _) if tools.must_call() => of(tools, Scope::Calls)?,
            (Some(tools), Some(answer)) => Arc::new(Either(of(tools, Scope::Calls)?, answer)),
            (Some(tools), None) if tools.choice == Choice::None => of(tools, Scope::Text(&text))?,
            (Some(tools), None) => of(tools, Scope::CallsOrText(&text))?,
        };
        let Some((thinking, ending)) = self.thinking.as_ref().filter(|_| opening != Opening::Past)
        else {
            return Ok(Some(body));
        };
        let rest = prefixed(&self.lexicon.pattern(thinking.bridge), body.clone())?;
        let inside = Arc::new(AfterThinking(ending.clone(), rest));
        Ok(Some(match opening {
            Opening::Inside => inside,
            _ => Arc::new(Either(
                body,
                prefixed(&self.lexicon.pattern(thinking.open), inside)?,
            )),
        }))
    }
}
