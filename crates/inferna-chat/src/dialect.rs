//! One model's markup for reasoning and calls: how a reply opens, is constrained and is read.

use std::sync::Arc;

use inferna_core::{Either, Error, Grammar, Markup, Prefixed, Result, Token, Tokenizer};

use crate::calls::{self, Answer, Patterns, Scope, Syntax};
use crate::frame::{Frame, Thought};
use crate::lexicon::{Lexicon, Mark, Symbol, leading_text, trim_start};
use crate::parser::{Exit, Rules, SharedRules, State};
use crate::thinking::{Ending, Free, Interruption, Reasoning, SharedReasoning};
use crate::tools::{Choice, Tools};
use crate::{ChatFormat, RenderedPrompt};

/// Where a prompt leaves the model's reasoning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Opening {
    /// The reply may start with some.
    Optional,
    /// The reply starts in the middle of it. A template may have several kinds, by number.
    Inside(usize),
    /// The reply has none.
    Past,
}

impl Opening {
    fn kind(self) -> usize {
        match self {
            Self::Inside(kind) => kind,
            _ => 0,
        }
    }
}

/// Compiles the Lark grammar that a function writes. The string tells it from any other.
pub type Compile<'a> =
    &'a dyn Fn(String, &(dyn Fn() -> Result<String> + Sync)) -> Result<Arc<dyn Grammar>>;
/// Tokenizes plain text in the middle of a reply.
pub type Encode<'a> = &'a dyn Fn(&str) -> Result<Vec<Token>>;

type Rule = Arc<dyn Grammar>;

/// A template's markup in one model's tokens.
#[derive(Debug)]
pub struct Dialect {
    lexicon: Arc<Lexicon>,
    frame: Frame,
    syntax: Syntax,
    /// The end of each kind of thought.
    closes: Vec<Arc<Ending>>,
    trigger: Option<Arc<Ending>>,
}

impl Dialect {
    /// Whether the template knows reasoning.
    pub fn reasons(&self) -> bool {
        !self.frame.thoughts.is_empty()
    }

    /// `marks` are all the vocabulary's.
    pub fn new(
        format: &ChatFormat,
        marks: impl IntoIterator<Item = Mark>,
        tokenizer: Arc<dyn Tokenizer>,
    ) -> Self {
        let (frame, syntax) = (format.frame.clone(), format.calls.syntax.clone());
        let lexicon = Arc::new(Lexicon::new(
            marks,
            &[frame.markup(), syntax.markup()].concat(),
        ));
        let ending = |markup: &str, harmless| {
            Ending::new(lexicon.pattern(markup), harmless, tokenizer.clone())
        };
        Self {
            closes: Vec::from_iter(
                frame
                    .thoughts
                    .iter()
                    .map(|thought| ending(&thought.close, b"\n")),
            ),
            trigger: (!syntax.trigger.is_empty()).then(|| ending(&syntax.trigger, b"")),
            lexicon,
            frame,
            syntax,
        }
    }

    /// The tokens that are markup, and so never part of text that a grammar matches.
    pub fn tokens(&self) -> Vec<Token> {
        self.lexicon.0.iter().map(|mark| mark.token).collect()
    }

    /// The token that starts a thought, if nothing else needs it.
    fn thought_token(&self) -> Option<Token> {
        let open = self
            .lexicon
            .pattern(self.frame.thoughts.first()?.open.trim());
        match open.first()? {
            Symbol::Token(first) if !self.frame.is_wrapped() => Some(*first),
            _ => None,
        }
    }

    /// Sees where a prompt leaves the reasoning, and closes that if it is not `wanted`. Also
    /// returns a token to ban, where that is the way to keep the model from starting.
    pub fn open(
        &self,
        prompt: &mut RenderedPrompt,
        wanted: Option<bool>,
    ) -> Result<(Opening, Option<Token>)> {
        let (frame, end) = (&self.frame, prompt.end());
        if frame.starts_with_bridge {
            end.push_str(&frame.bridge);
        }
        let opening = match frame.thought_at_end(end) {
            Some(kind) => Opening::Inside(kind),
            None if !self.reasons() || frame.is_past_thought(end) => Opening::Past,
            None => Opening::Optional,
        };
        if wanted == Some(true) && opening == Opening::Past {
            let reason = match self.reasons() {
                true => "the template turns it off for this conversation",
                false => "this model's template knows no reasoning",
            };
            return Err(Error::argument("reasoning", reason));
        }
        if wanted != Some(false) || opening == Opening::Past {
            return Ok((opening, None));
        }
        let Thought { open, close } = &frame.thoughts[opening.kind()];
        if opening == Opening::Optional && !frame.closes_unopened {
            // The model may be one that never reasons, and has never seen an empty thought.
            if let Some(banned) = self.thought_token() {
                return Ok((Opening::Past, Some(banned)));
            }
            end.push_str(open);
        }
        end.extend([&**close, &frame.bridge]);
        Ok((Opening::Past, None))
    }

    /// Starts the answer in the prompt, for a reply that can be nothing else.
    pub fn open_answer(&self, prompt: &mut RenderedPrompt) {
        prompt.end().push_str(&self.frame.answer_open);
    }

    /// How to read a reply. Calls cannot follow an answer that is `constrained`.
    pub fn markup(
        &self,
        opening: Opening,
        tools: Option<&Tools>,
        constrained: bool,
    ) -> Option<Arc<dyn Markup>> {
        let frame = &self.frame;
        let callable = tools.map(Tools::callable).filter(|tools| !tools.is_empty());
        let calls = callable.map(|tools| Patterns::new(&self.syntax, &self.lexicon, tools));
        let past = |markup: &str, next| {
            let markup = markup.trim_start();
            (!markup.is_empty()).then(|| Exit::past(self.lexicon.pattern(markup), next))
        };
        let (mut from_start, mut from_reasoning, mut from_text) =
            (Vec::new(), Vec::new(), Vec::new());
        let asides = self.syntax.after_text.iter().map(|text| &text.open);
        for open in frame
            .other_opens
            .iter()
            .filter(|_| !constrained)
            .chain(asides)
            .chain([&frame.answer_open])
        {
            from_start.extend(past(open, State::Text));
        }
        from_text.extend(past(&frame.answer_close, State::Start));
        if let Some(Thought { open, close }) = frame.thoughts.get(opening.kind()) {
            if opening == Opening::Optional || !(constrained || tools.is_some()) {
                from_start.extend(past(open, State::Reasoning));
                from_start.extend(past(close, State::Start).filter(|_| frame.closes_unopened));
            }
            from_reasoning.extend(past(close, State::Start));
            if let Some(bridge) = past(&frame.bridge, State::Start) {
                // Such a reply is a series of messages, each of which may end as a thought does.
                from_text.extend(past(close, State::Start));
                from_start.push(bridge);
            }
        }
        if let Some(calls) = &calls {
            let into_calls = |markup, skip| Exit {
                markup,
                skip,
                next: State::Calls,
            };
            let lead = trim_start(&calls.lead);
            from_start.extend(
                calls
                    .starts()
                    .iter()
                    .map(|start| into_calls([lead, start].concat(), lead.len())),
            );
            from_reasoning.extend(
                self.trigger
                    .iter()
                    .map(|_| into_calls(calls.trigger.clone(), 0)),
            );
            from_text.extend(
                calls
                    .cues
                    .iter()
                    .map(|cue| into_calls(cue.markup.clone(), cue.gap)),
            );
        }
        from_text.retain(|_| !constrained);
        (self.reasons() || !from_start.is_empty()).then(|| {
            Arc::new(SharedRules(Arc::new(Rules {
                lexicon: self.lexicon.clone(),
                first: match opening {
                    Opening::Inside(_) => State::Reasoning,
                    _ => State::Start,
                },
                from_start,
                from_reasoning,
                from_text,
                bridge: self.lexicon.pattern(&frame.bridge),
                calls,
            }))) as _
        })
    }

    fn encode(&self, markup: &str, encode: Encode<'_>) -> Result<Vec<Token>> {
        let mut tokens = Vec::new();
        for run in self
            .lexicon
            .pattern(markup)
            .chunk_by(|a, b| a.byte().and(b.byte()).is_some())
        {
            match run[0] {
                Symbol::Token(token) => tokens.push(token),
                _ => tokens.extend(encode(&leading_text(run))?),
            }
        }
        Ok(tokens)
    }

    fn prefixed(&self, markup: &str, rest: Rule, encode: Encode<'_>) -> Result<Rule> {
        Ok(Arc::new(Prefixed(self.encode(markup, encode)?, Some(rest))))
    }

    fn of_tools(&self, tools: &Tools, scope: Scope<'_>, compile: Compile<'_>) -> Result<Rule> {
        let named = if tools.choice == Choice::None {
            &tools.list
        } else {
            tools.callable()
        };
        let attempt = |holds_arguments| {
            compile(
                format!("{scope:?} {holds_arguments} {}", tools.key),
                &|| {
                    let patterns = Patterns::new(&self.syntax, &self.lexicon, named);
                    calls::grammar(&patterns, scope, tools.parallel, holds_arguments)
                },
            )
        };
        attempt(true).or_else(|error| match error {
            Error::TooLarge { .. } => {
                attempt(false).inspect(|_| tracing::warn!("{error}; arguments are only checked"))
            }
            other => Err(other),
        })
    }

    /// The grammar of a whole reply: free reasoning of up to `budget` tokens, and then calls or an
    /// `answer`.
    pub fn grammar(
        &self,
        opening: Opening,
        tools: Option<&Tools>,
        answer: Option<Rule>,
        budget: Option<usize>,
        compile: Compile<'_>,
        encode: Encode<'_>,
    ) -> Result<Option<Rule>> {
        let frame = &self.frame;
        let answer = answer
            .map(|answer| self.prefixed(&frame.answer_open, answer, encode))
            .transpose()?;
        let [open, close] =
            [&frame.answer_open, &frame.answer_close].map(|markup| self.lexicon.pattern(markup));
        let text = Answer {
            open: &open,
            close: &close,
        };
        let callable = tools.filter(|tools| tools.choice != Choice::None);
        let calls = callable.map(|tools| match tools.must_call() || answer.is_some() {
            true => self.of_tools(tools, Scope::Calls, compile),
            false => self.of_tools(tools, Scope::CallsOrText(text), compile),
        });
        let calls = calls.transpose()?;
        let body: Option<Rule> = match (calls.clone(), answer, tools) {
            (Some(calls), Some(answer), Some(tools)) if !tools.must_call() => {
                Some(Arc::new(Either(calls, answer)))
            }
            (None, None, Some(tools)) => Some(self.of_tools(tools, Scope::Text(text), compile)?),
            (calls, answer, _) => calls.or(answer),
        };
        if opening == Opening::Past || (body.is_none() && budget.is_none()) {
            return Ok(body);
        }
        self.with_reasoning(opening, body, calls, budget, encode)
            .map(Some)
    }

    /// Puts reasoning before `body`. `calls` is the part of that which takes calls.
    fn with_reasoning(
        &self,
        opening: Opening,
        body: Option<Rule>,
        calls: Option<Rule>,
        budget: Option<usize>,
        encode: Encode<'_>,
    ) -> Result<Rule> {
        let frame = &self.frame;
        let Thought { open, close } = &frame.thoughts[opening.kind()];
        let prefixed = |markup: &str, rest: Rule| self.prefixed(markup, rest, encode);
        // A second thought would get round the budget.
        let free: Rule = Arc::new(Free(self.thought_token()));
        let answer = match &body {
            Some(body) => body.clone(),
            None => prefixed(&frame.answer_open, free.clone())?,
        };
        let bridged = prefixed(&frame.bridge, answer)?;
        let mut before = body.clone().unwrap_or(Arc::new(Free(None)));
        if body.is_some() {
            let mut opens = vec![&**open, open.trim_start()];
            opens.dedup();
            for open in opens {
                before = Arc::new(Either(before, prefixed(open, free.clone())?));
            }
            if frame.closes_unopened {
                before = Arc::new(Either(before, prefixed(close, bridged.clone())?));
            }
        }
        let interruption = match calls.zip(self.trigger.clone()) {
            Some((calls, trigger)) => Some(Interruption {
                tokens: self.encode(&self.syntax.trigger, encode)?,
                trigger,
                calls,
            }),
            None => None,
        };
        let closing = prefixed(&[&*frame.padding, close].concat(), bridged.clone())?;
        Ok(Arc::new(SharedReasoning(Arc::new(Reasoning {
            lexicon: self.lexicon.clone(),
            before: (opening == Opening::Optional)
                .then(|| (self.lexicon.pattern(open.trim()), before)),
            close: self.closes[opening.kind()].clone(),
            after: if body.is_none() && !frame.is_wrapped() {
                free
            } else {
                bridged
            },
            may_end: body.is_none(),
            interruption,
            budget: budget.map(|budget| (budget, closing)),
        }))))
    }
}
