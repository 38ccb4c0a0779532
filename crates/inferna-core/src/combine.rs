//! Grammars made of other grammars, of any implementation.

use std::sync::Arc;

use crate::{Constraint, Grammar, Result, Token};

/// Fixed tokens, and then a grammar if there is one.
#[derive(Debug, Clone)]
pub struct Prefixed(pub Vec<Token>, pub Option<Arc<dyn Grammar>>);

struct InPrefix {
    tokens: std::vec::IntoIter<Token>,
    rest: Option<Box<dyn Constraint>>,
}

impl Grammar for Prefixed {
    fn start(&self) -> Result<Box<dyn Constraint>> {
        let rest = self.1.as_ref().map(|grammar| grammar.start()).transpose()?;
        Ok(Box::new(InPrefix {
            tokens: self.0.clone().into_iter(),
            rest,
        }))
    }
}

impl InPrefix {
    fn rest(&mut self) -> Option<&mut Box<dyn Constraint>> {
        self.rest.as_mut().filter(|_| self.tokens.len() == 0)
    }
}

impl Constraint for InPrefix {
    fn mask(&mut self, logits: &mut [f32]) -> Result<()> {
        let Some(&next) = self.tokens.as_slice().first() else {
            return self.rest().map_or(Ok(()), |rest| rest.mask(logits));
        };
        // Its own logit is kept, since `Either` weighs it against the other branch.
        let logit = logits[next as usize].max(f32::MIN);
        logits.fill(f32::NEG_INFINITY);
        logits[next as usize] = logit;
        Ok(())
    }

    fn accept(&mut self, token: Token) -> Result<()> {
        match self.tokens.next() {
            Some(_) => Ok(()),
            None => self.rest().map_or(Ok(()), |rest| rest.accept(token)),
        }
    }

    fn is_complete(&mut self) -> bool {
        self.tokens.len() == 0 && self.rest().is_none_or(|rest| rest.is_complete())
    }

    fn forced(&mut self) -> Vec<Token> {
        match self.rest() {
            Some(rest) => rest.forced(),
            None => self.tokens.as_slice().into(),
        }
    }

    fn masks_slowly(&self) -> bool {
        self.tokens.len() == 0 && self.rest.as_ref().is_some_and(|rest| rest.masks_slowly())
    }

    fn allows(&mut self, token: Token) -> Result<bool> {
        self.rest().map_or(Ok(false), |rest| rest.allows(token))
    }
}

/// Whatever one of two grammars allows.
#[derive(Debug, Clone)]
pub struct Either(pub Arc<dyn Grammar>, pub Arc<dyn Grammar>);

/// The grammars that the reply still follows, each with the logits that it last let through.
struct Branches(Vec<(Box<dyn Constraint>, Vec<f32>)>);

impl Grammar for Either {
    fn start(&self) -> Result<Box<dyn Constraint>> {
        let branches = [self.0.start()?, self.1.start()?];
        Ok(Box::new(Branches(
            branches.map(|branch| (branch, Vec::new())).into(),
        )))
    }
}

impl Branches {
    fn only(&mut self) -> Option<&mut Box<dyn Constraint>> {
        match &mut self.0[..] {
            [(only, _)] => Some(only),
            _ => None,
        }
    }
}

impl Constraint for Branches {
    fn mask(&mut self, logits: &mut [f32]) -> Result<()> {
        if let Some(only) = self.only() {
            return only.mask(logits);
        }
        for (branch, masked) in &mut self.0 {
            logits.clone_into(masked);
            branch.mask(masked)?;
        }
        for ((logit, first), second) in logits.iter_mut().zip(&self.0[0].1).zip(&self.0[1].1) {
            *logit = first.max(*second);
        }
        Ok(())
    }

    /// Nothing is forced while two branches remain, so `mask` has seen this token.
    fn accept(&mut self, token: Token) -> Result<()> {
        if self.only().is_none() {
            self.0
                .retain(|(_, masked)| masked[token as usize] > f32::NEG_INFINITY);
        }
        self.0
            .iter_mut()
            .try_for_each(|(branch, _)| branch.accept(token))
    }

    fn is_complete(&mut self) -> bool {
        self.0.iter_mut().all(|(branch, _)| branch.is_complete())
    }

    fn forced(&mut self) -> Vec<Token> {
        self.only().map_or_else(Vec::new, |only| only.forced())
    }

    fn masks_slowly(&self) -> bool {
        matches!(&self.0[..], [(only, _)] if only.masks_slowly())
    }

    fn allows(&mut self, token: Token) -> Result<bool> {
        self.only().map_or(Ok(false), |only| only.allows(token))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(constraint: &mut dyn Constraint) -> Vec<usize> {
        let mut logits = [0.0; 5];
        constraint.mask(&mut logits).unwrap();
        (0..5).filter(|&token| logits[token] == 0.0).collect()
    }

    #[test]
    fn branches_are_followed_until_they_part() {
        let fixed = |tokens: &[Token]| Arc::new(Prefixed(tokens.into(), None));
        let either = Either(fixed(&[1, 2]), fixed(&[1, 3, 4]));
        let mut reply = Prefixed(vec![0], Some(Arc::new(either))).start().unwrap();
        for (token, options, forced) in [
            (0, &[0][..], &[0][..]),
            (1, &[1], &[]),
            (3, &[2, 3], &[]),
            (4, &[4], &[4]),
        ] {
            assert!(!reply.is_complete());
            assert_eq!(
                (&allowed(&mut *reply)[..], &reply.forced()[..]),
                (options, forced)
            );
            reply.accept(token).unwrap();
        }
        assert!(reply.is_complete());
    }
}
