//! GBNF grammars, on llama.cpp's grammar sampler.

use std::ffi::{CString, c_char};
use std::fmt;
use std::ptr::NonNull;
use std::sync::Arc;

use inferna_core::{Constraint, Error, Grammar, Result, Token, Tokenizer};
use llama_cpp_sys_2 as sys;

use crate::Model;

/// llama.cpp's parser recurses on brackets, and its checks on rules.
const MAX_NESTING: usize = 64;
const MAX_RULES: usize = 2000;

unsafe extern "C" {
    fn inferna_new_grammar(
        vocab: *const sys::llama_vocab,
        text: *const c_char,
    ) -> *mut sys::llama_sampler;
    fn inferna_apply_grammar(
        grammar: *mut sys::llama_sampler,
        candidates: &mut sys::llama_token_data_array,
    ) -> bool;
    fn inferna_advance_grammar(grammar: *mut sys::llama_sampler, token: sys::llama_token) -> bool;
}

fn refusal(reason: impl fmt::Display) -> Error {
    Error::argument("grammar", reason)
}

/// The grammar may be quoted from the fault to its end.
fn last_error() -> Error {
    let reason = inferna_runtime::take_error();
    refusal(
        reason
            .lines()
            .next()
            .unwrap_or_default()
            .chars()
            .take(200)
            .collect::<String>(),
    )
}

/// A grammar in llama.cpp's notation.
pub struct Gbnf {
    model: Arc<Model>,
    text: CString,
}

impl Gbnf {
    /// Whether a grammar's first rule is written as GBNF's are.
    pub fn is_used_by(source: &str) -> bool {
        let is_name = |c: char| c.is_alphanumeric() || "-_".contains(c);
        first_rule(source)
            .trim_start_matches(is_name)
            .trim_start()
            .starts_with("::=")
    }

    /// Checks a grammar, whose start is the rule `root`.
    pub fn new(model: Arc<Model>, source: &str) -> Result<Self> {
        if nesting(source) > MAX_NESTING || source.matches("::=").count() > MAX_RULES {
            return Err(refusal(format!(
                "may have {MAX_RULES} rules, nested {MAX_NESTING} deep"
            )));
        }
        let text =
            CString::new(first_rule(source)).map_err(|_| refusal("contains a NUL character"))?;
        let grammar = Self { model, text };
        grammar.start().map(|_| grammar)
    }
}

fn first_rule(source: &str) -> &str {
    let mut rest = source.trim_start();
    while rest.starts_with('#') {
        rest = rest
            .split_once('\n')
            .map_or("", |(_, after)| after)
            .trim_start();
    }
    rest
}

/// How deep the round brackets go, outside strings, classes and comments.
fn nesting(source: &str) -> usize {
    let (mut depth, mut deepest, mut closer) = (0usize, 0, None);
    let mut chars = source.chars();
    while let Some(c) = chars.next() {
        match (closer, c) {
            (Some('\n'), '\r') => closer = None,
            (Some(end), _) if c == end => closer = None,
            (Some('"' | ']'), '\\') => drop(chars.next()),
            (None, '"') => closer = Some('"'),
            (None, '[') => closer = Some(']'),
            (None, '<') => closer = Some('>'),
            (None, '#') => closer = Some('\n'),
            (None, '(') => depth += 1,
            (None, ')') => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

impl fmt::Debug for Gbnf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Gbnf").field(&self.text).finish()
    }
}

impl Grammar for Gbnf {
    fn start(&self) -> Result<Box<dyn Constraint>> {
        inferna_runtime::enter()?;
        // SAFETY: the vocabulary is live, and the text is a C string.
        let raw = unsafe { inferna_new_grammar(self.model.vocab(), self.text.as_ptr()) };
        let raw = NonNull::new(raw).ok_or_else(last_error)?;
        Ok(Box::new(Cursor {
            raw,
            model: self.model.clone(),
        }))
    }
}

struct Cursor {
    raw: NonNull<sys::llama_sampler>,
    model: Arc<Model>,
}

// SAFETY: a sampler belongs to no thread.
unsafe impl Send for Cursor {}

impl Cursor {
    /// Whether each of `tokens` may come next. They must be in the vocabulary.
    fn check(&mut self, tokens: impl Iterator<Item = Token>) -> Result<Vec<bool>> {
        let candidate = |token| sys::llama_token_data {
            id: token as _,
            logit: 0.0,
            p: 0.0,
        };
        let mut candidates: Vec<_> = tokens.map(candidate).collect();
        let mut array = sys::llama_token_data_array {
            data: candidates.as_mut_ptr(),
            size: candidates.len(),
            selected: -1,
            sorted: false,
        };
        // SAFETY: the sampler is live, and the array has the stated size.
        if !unsafe { inferna_apply_grammar(self.raw.as_ptr(), &mut array) } {
            return Err(last_error());
        }
        // llama.cpp lets a control token stand for its spelling, which a reply's text leaves out.
        let writes =
            |token| !self.model.is_control(token) || self.model.end_tokens().contains(&token);
        Ok(candidates
            .iter()
            .map(|c| c.logit == 0.0 && writes(c.id as Token))
            .collect())
    }
}

impl Constraint for Cursor {
    fn mask(&mut self, logits: &mut [f32]) -> Result<()> {
        let allowed = self.check(0..self.model.vocab_size() as Token)?;
        for (logit, _) in logits
            .iter_mut()
            .zip(allowed)
            .filter(|(_, allowed)| !allowed)
        {
            *logit = f32::NEG_INFINITY;
        }
        Ok(())
    }

    fn accept(&mut self, token: Token) -> Result<()> {
        // SAFETY: the sampler is live.
        let accepted = unsafe { inferna_advance_grammar(self.raw.as_ptr(), token as _) };
        accepted.then_some(()).ok_or_else(last_error)
    }

    /// Only once the grammar may end is it worth asking about every other token.
    fn is_complete(&mut self) -> bool {
        let model = self.model.clone();
        let ends = model.end_tokens();
        let others = (0..model.vocab_size() as Token).filter(|token| !ends.contains(token));
        self.check(ends.iter().copied())
            .is_ok_and(|allowed| allowed.contains(&true))
            && Vec::from_iter(others).chunks(1024).all(|some| {
                self.check(some.iter().copied())
                    .is_ok_and(|allowed| !allowed.contains(&true))
            })
    }

    fn masks_slowly(&self) -> bool {
        true
    }

    fn allows(&mut self, token: Token) -> Result<bool> {
        Ok(self.check(std::iter::once(token))?[0])
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        // SAFETY: the sampler is ours, and its model is dropped after it.
        unsafe { sys::llama_sampler_free(self.raw.as_ptr()) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn gbnf_is_told_from_lark() {
        assert!(Gbnf::is_used_by("\n# start: a\n  my-root ::= \"a\""));
        assert!(!Gbnf::is_used_by("start: \"::=\""));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn quoted_brackets_do_not_count(
            levels in prop::collection::vec(r#"("([()#\[]|\\")*"|\[([()"]|\\\])*\]|#[()"]*\n){0,3}"#, 0..20),
        ) {
            let opened: String = levels.iter().map(|noise| format!("{noise}(")).collect();
            prop_assert_eq!(nesting(&(opened + &")".repeat(levels.len()))), levels.len());
        }
    }
}
