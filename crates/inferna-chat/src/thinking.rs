//! How models set their reasoning apart, and the grammar that leaves it free.

use std::fmt;
use std::sync::{Arc, OnceLock};

use inferna_core::{Constraint, Grammar, Result, Token, Tokenizer};

use crate::lexicon::{Symbol, leading_bytes};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Thinking {
    pub open: &'static str,
    pub close: &'static str,
    /// What comes between `close` and an answer or a call.
    pub bridge: &'static str,
    /// The ways in which an answer starts, the usual one first. Most have none.
    pub answers: &'static [&'static str],
}

const fn tags(open: &'static str, close: &'static str) -> Thinking {
    Thinking {
        open,
        close,
        bridge: "",
        answers: &[],
    }
}

const KNOWN: [Thinking; 5] = [
    Thinking {
        open: "<|channel|>analysis<|message|>",
        close: "<|end|>",
        bridge: "<|start|>assistant",
        answers: &[
            "<|channel|>final<|message|>",
            "<|channel|>final <|constrain|>json<|message|>",
        ],
    },
    tags("<|channel>thought", "<channel|>"),
    tags("<think>", "</think>"),
    tags("[THINK]", "[/THINK]"),
    tags("<seed:think>", "</seed:think>"),
];

impl Thinking {
    /// The markup that a template's source speaks of.
    pub fn of(source: &str) -> Option<Self> {
        let source = source.replace("\\n", "\n");
        let used = |known: &Self| {
            source.contains(known.open)
                || (known.answers.is_empty() && source.contains(known.close))
        };
        let mut found = KNOWN.into_iter().find(used)?;
        if found.answers.is_empty() {
            let follows = |gap: &&str| source.contains(&[found.close, gap].concat());
            found.bridge = ["\n\n", "\n"].into_iter().find(follows).unwrap_or("");
        }
        Some(found)
    }

    pub fn markup(&self) -> Vec<&'static str> {
        [&[self.open, self.close, self.bridge], self.answers].concat()
    }
}

/// How one model's reasoning ends: with a token, or with text.
pub(crate) struct Ending {
    symbols: Vec<Symbol>,
    tokenizer: Arc<dyn Tokenizer>,
    /// Tokens that finish the text and run on into the answer, each with how much of the text
    /// must come before it.
    overruns: OnceLock<Vec<(usize, Token)>>,
}

impl fmt::Debug for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.symbols.fmt(f)
    }
}

impl Ending {
    pub fn new(symbols: Vec<Symbol>, tokenizer: Arc<dyn Tokenizer>) -> Self {
        Self {
            symbols,
            tokenizer,
            overruns: OnceLock::new(),
        }
    }

    fn find_overruns(&self, vocabulary: usize) -> Vec<(usize, Token)> {
        let text = leading_bytes(&self.symbols);
        let mut found = Vec::new();
        for token in (0..vocabulary as Token).filter(|_| !text.is_empty()) {
            let piece = self.tokenizer.piece(token);
            let runs_on = |from: usize, before: usize| {
                piece[from..]
                    .strip_prefix(&text[before..])
                    .is_some_and(|rest| rest.iter().any(|&byte| byte != b'\n'))
            };
            found.extend(
                (1..text.len())
                    .filter(|&before| runs_on(0, before))
                    .map(|before| (before, token)),
            );
            found.extend(
                (0..piece.len())
                    .any(|from| runs_on(from, 0))
                    .then_some((0, token)),
            );
        }
        found
    }
}

/// Free text up to the end of the reasoning, and then a grammar.
#[derive(Debug, Clone)]
pub(crate) struct AfterThinking(pub Arc<Ending>, pub Arc<dyn Grammar>);

struct Thought {
    ending: Arc<Ending>,
    /// The last of the reasoning, or `None` once it is over.
    recent: Option<Vec<Symbol>>,
    answer: Box<dyn Constraint>,
}

impl Grammar for AfterThinking {
    fn start(&self) -> Result<Box<dyn Constraint>> {
        Ok(Box::new(Thought {
            ending: self.0.clone(),
            recent: Some(Vec::new()),
            answer: self.1.start()?,
        }))
    }
}

impl Constraint for Thought {
    fn mask(&mut self, logits: &mut [f32]) -> Result<()> {
        let Some(recent) = &self.recent else {
            return self.answer.mask(logits);
        };
        let ending = &*self.ending;
        let overruns = ending
            .overruns
            .get_or_init(|| ending.find_overruns(logits.len()));
        let due = overruns
            .iter()
            .filter(|(before, _)| recent.ends_with(&ending.symbols[..*before]));
        for &token in due
            .map(|(_, token)| token)
            .chain(ending.tokenizer.end_tokens())
        {
            if ending.symbols != [Symbol::Token(token)] {
                logits[token as usize] = f32::NEG_INFINITY;
            }
        }
        Ok(())
    }

    fn accept(&mut self, token: Token) -> Result<()> {
        let Some(recent) = &mut self.recent else {
            return self.answer.accept(token);
        };
        let Ending {
            symbols, tokenizer, ..
        } = &*self.ending;
        recent.drain(..recent.len().saturating_sub(symbols.len()));
        if symbols.contains(&Symbol::Token(token)) {
            recent.push(Symbol::Token(token));
        } else if !tokenizer.is_control(token) {
            recent.extend(crate::lexicon::plain(tokenizer.piece(token)));
        }
        self.recent
            .take_if(|recent| crate::lexicon::split(symbols, recent).is_some());
        Ok(())
    }

    fn is_complete(&mut self) -> bool {
        self.recent.is_none() && self.answer.is_complete()
    }

    fn forced(&mut self) -> Vec<Token> {
        match self.recent {
            Some(_) => Vec::new(),
            None => self.answer.forced(),
        }
    }

    fn masks_slowly(&self) -> bool {
        self.recent.is_none() && self.answer.masks_slowly()
    }

    fn allows(&mut self, token: Token) -> Result<bool> {
        Ok(self.recent.is_none() && self.answer.allows(token)?)
    }
}
