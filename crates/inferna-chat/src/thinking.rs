//! The grammar that leaves reasoning free, holds it to a budget, and hands over to what follows.

use std::fmt;
use std::sync::{Arc, OnceLock};

use inferna_core::{Constraint, Grammar, Result, Token, Tokenizer};

use crate::lexicon::{Lexicon, Match, Symbol, compare, leading_bytes, split, trim_start};

/// Markup that ends reasoning: a token, or text.
pub(crate) struct Ending {
    symbols: Vec<Symbol>,
    /// What may follow it in the same token.
    harmless: &'static [u8],
    tokenizer: Arc<dyn Tokenizer>,
    /// Tokens that finish the text and run on into what follows, each with how much of the text
    /// must come before it.
    overruns: OnceLock<Vec<(usize, Token)>>,
}

impl fmt::Debug for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.symbols.fmt(f)
    }
}

impl Ending {
    pub fn new(
        symbols: Vec<Symbol>,
        harmless: &'static [u8],
        tokenizer: Arc<dyn Tokenizer>,
    ) -> Arc<Self> {
        Arc::new(Self {
            symbols,
            harmless,
            tokenizer,
            overruns: OnceLock::new(),
        })
    }

    fn find_overruns(&self, vocabulary: usize) -> Vec<(usize, Token)> {
        // Only the text after its last token can be overrun.
        let start = self
            .symbols
            .iter()
            .rposition(|symbol| symbol.byte().is_none())
            .map_or(0, |last| last + 1);
        let text = leading_bytes(&self.symbols[start..]);
        let mut found = Vec::new();
        for token in (0..vocabulary as Token).filter(|_| !text.is_empty()) {
            let piece = self.tokenizer.piece(token);
            let runs_on = |from: usize, before: usize| {
                let rest = piece[from..].strip_prefix(&text[before..]);
                rest.is_some_and(|rest| rest.iter().any(|byte| !self.harmless.contains(byte)))
            };
            let begun = (0..text.len()).filter(|&before| runs_on(0, before));
            found.extend(begun.map(|before| (start + before, token)));
            let holds_all = start == 0 && (1..piece.len()).any(|from| runs_on(from, 0));
            found.extend(holds_all.then_some((0, token)));
        }
        found
    }

    fn ban_overruns(&self, recent: &[Symbol], logits: &mut [f32]) {
        for &(before, token) in self
            .overruns
            .get_or_init(|| self.find_overruns(logits.len()))
        {
            if recent.ends_with(&self.symbols[..before]) {
                logits[token as usize] = f32::NEG_INFINITY;
            }
        }
    }
}

/// Anything, but for one token.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Free(pub Option<Token>);

impl Grammar for Free {
    fn start(&self) -> Result<Box<dyn Constraint>> {
        Ok(Box::new(*self))
    }
}

impl Constraint for Free {
    fn mask(&mut self, logits: &mut [f32]) -> Result<()> {
        if let Some(banned) = self.0 {
            logits[banned as usize] = f32::NEG_INFINITY;
        }
        Ok(())
    }

    fn accept(&mut self, _: Token) -> Result<()> {
        Ok(())
    }

    fn is_complete(&mut self) -> bool {
        false
    }
}

/// Calls that start inside a thought, and so end it.
#[derive(Debug)]
pub(crate) struct Interruption {
    pub trigger: Arc<Ending>,
    /// The trigger's tokens, with which `calls` starts.
    pub tokens: Vec<Token>,
    pub calls: Arc<dyn Grammar>,
}

/// A reply that has reasoning, or may have.
#[derive(Debug)]
pub(crate) struct Reasoning {
    pub lexicon: Arc<Lexicon>,
    /// Unless the reply starts inside the thought, what opens that, and the grammar until then.
    pub before: Option<(Vec<Symbol>, Arc<dyn Grammar>)>,
    pub close: Arc<Ending>,
    pub after: Arc<dyn Grammar>,
    /// Whether the reply may end before the thought does.
    pub may_end: bool,
    pub interruption: Option<Interruption>,
    /// The most tokens in the thought, and the grammar that then closes it and goes on.
    pub budget: Option<(usize, Arc<dyn Grammar>)>,
}

#[derive(Debug)]
pub(crate) struct SharedReasoning(pub Arc<Reasoning>);

struct Reply {
    rules: Arc<Reasoning>,
    /// `None` inside the thought.
    outside: Option<Box<dyn Constraint>>,
    /// Whether a thought may yet open.
    is_undecided: bool,
    /// The start of the reply, and then the last of the thought.
    recent: Vec<Symbol>,
    thought_tokens: usize,
}

impl Grammar for SharedReasoning {
    fn start(&self) -> Result<Box<dyn Constraint>> {
        let before = self.0.before.as_ref();
        let mut reply = Reply {
            rules: self.0.clone(),
            outside: before.map(|(_, grammar)| grammar.start()).transpose()?,
            is_undecided: before.is_some(),
            recent: Vec::new(),
            thought_tokens: 0,
        };
        reply.check_budget()?;
        Ok(Box::new(reply))
    }
}

impl Reply {
    fn check_budget(&mut self) -> Result<()> {
        if let (None, Some((budget, closing))) = (&self.outside, &self.rules.budget)
            && self.thought_tokens >= *budget
        {
            self.outside = Some(closing.start()?);
        }
        Ok(())
    }

    fn note(&mut self, token: Token) {
        let tokenizer = &self.rules.close.tokenizer;
        let text = if tokenizer.is_control(token) {
            Vec::new()
        } else {
            tokenizer.piece(token)
        };
        self.recent.extend(self.rules.lexicon.symbols(token, &text));
    }

    fn look_for_thought(&mut self, token: Token) {
        self.note(token);
        let Some((open, _)) = &self.rules.before else {
            return;
        };
        self.recent = trim_start(&self.recent).into();
        match compare(open, &self.recent) {
            Match::Partial => return,
            Match::Whole(len) => {
                self.recent.drain(..len);
                self.outside = None;
            }
            Match::No => {}
        }
        self.is_undecided = false;
    }

    fn think(&mut self, token: Token) -> Result<()> {
        let rules = self.rules.clone();
        let interruption = rules.interruption.as_ref();
        let kept = rules
            .close
            .symbols
            .len()
            .max(interruption.map_or(0, |it| it.trigger.symbols.len()));
        self.recent.drain(..self.recent.len().saturating_sub(kept));
        self.note(token);
        self.thought_tokens += 1;
        let has = |ending: &Ending| split(&ending.symbols, &self.recent).is_some();
        if has(&rules.close) {
            self.outside = Some(rules.after.start()?);
        } else if let Some(interruption) = interruption.filter(|it| has(&it.trigger)) {
            let mut calls = interruption.calls.start()?;
            interruption
                .tokens
                .iter()
                .try_for_each(|&token| calls.accept(token))?;
            self.outside = Some(calls);
        }
        Ok(())
    }
}

impl Constraint for Reply {
    fn mask(&mut self, logits: &mut [f32]) -> Result<()> {
        if let Some(outside) = &mut self.outside {
            return outside.mask(logits);
        }
        let Reasoning {
            close,
            interruption,
            may_end,
            ..
        } = &*self.rules;
        for ending in interruption.iter().map(|it| &it.trigger).chain([close]) {
            ending.ban_overruns(&self.recent, logits);
        }
        for &token in close.tokenizer.end_tokens().iter().filter(|_| !may_end) {
            if close.symbols != [Symbol::Token(token)] {
                logits[token as usize] = f32::NEG_INFINITY;
            }
        }
        Ok(())
    }

    fn accept(&mut self, token: Token) -> Result<()> {
        match &mut self.outside {
            Some(outside) => outside.accept(token)?,
            None => self.think(token)?,
        }
        if self.is_undecided {
            self.look_for_thought(token);
        }
        self.check_budget()
    }

    fn is_complete(&mut self) -> bool {
        self.outside
            .as_mut()
            .is_some_and(|outside| outside.is_complete())
    }

    fn forced(&mut self) -> Vec<Token> {
        self.outside
            .as_mut()
            .map_or_else(Vec::new, |outside| outside.forced())
    }

    fn masks_slowly(&self) -> bool {
        self.outside
            .as_ref()
            .is_some_and(|outside| outside.masks_slowly())
    }

    fn allows(&mut self, token: Token) -> Result<bool> {
        self.outside
            .as_mut()
            .map_or(Ok(false), |outside| outside.allows(token))
    }
}
