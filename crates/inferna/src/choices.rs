//! Picks one of several replies by how likely the model is to write each.
//!
//! Every choice runs as a request that can only spell it, and reports its log-probabilities. The
//! engine reads their common prompt once.

use std::collections::HashSet;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use inferna_core::{
    Delta, Error, Event, Events, FinishReason, GenerationOptions, Prefixed, Request, Response,
    Result, Token, choose,
};

const MAX_CHOICES: usize = 256;
const MAX_CHOICE_BYTES: usize = 4096;

/// Each choice with its tokens.
#[derive(Debug, Clone)]
pub(crate) struct Choices(Vec<(String, Vec<Token>)>);

impl Choices {
    /// `call` is the options that the caller set for this request alone, and `options` is that with
    /// the defaults.
    pub fn new(
        texts: &[String],
        prompt: &[Token],
        [call, options]: [&GenerationOptions; 2],
        context: usize,
        tokenize: impl Fn(&str) -> Result<Vec<Token>>,
    ) -> Result<Self> {
        let distinct: HashSet<_> = texts
            .iter()
            .filter(|text| (1..=MAX_CHOICE_BYTES).contains(&text.len()))
            .collect();
        if distinct.len() != texts.len() || !(1..=MAX_CHOICES).contains(&texts.len()) {
            let reason = format!(
                "takes 1 to {MAX_CHOICES} different strings of 1 to {MAX_CHOICE_BYTES} bytes"
            );
            return Err(Error::argument("choices", reason));
        }
        let token_by_token = [
            (
                "stop_sequences",
                call.stop_sequences.iter().any(|stops| !stops.is_empty()),
            ),
            ("logit_bias", call.logit_bias.is_some()),
            ("dry_multiplier", call.dry_multiplier > Some(0.0)),
            (
                "repeat_penalty",
                call.repeat_penalty.is_some_and(|x| x != 1.0),
            ),
            (
                "frequency_penalty",
                call.frequency_penalty.is_some_and(|x| x != 0.0),
            ),
            (
                "presence_penalty",
                call.presence_penalty.is_some_and(|x| x != 0.0),
            ),
        ];
        if let Some((name, _)) = token_by_token.into_iter().find(|(_, set)| *set) {
            return Err(Error::argument(name, "cannot be used with choices"));
        }
        // One that no choice has in it would end no reply.
        let mut stops = options.stop_sequences.iter().flatten();
        if let Some(stop) = stops.find(|stop| texts.iter().any(|text| text.contains(*stop))) {
            return Err(Error::argument(
                "stop_sequences",
                format!("the default {stop:?} would cut a choice short"),
            ));
        }
        let spell = |text: &String| Ok((text.clone(), tokenize(text)?));
        let choices = texts.iter().map(spell).collect::<Result<Vec<_>>>()?;
        if let Some((text, _)) = choices.iter().find(|(_, tokens)| tokens.is_empty()) {
            return Err(Error::argument(
                "choices",
                format!("this model has no tokens for {text:?}"),
            ));
        }
        let longest = choices
            .iter()
            .map(|(_, tokens)| tokens.len())
            .max()
            .unwrap_or(0);
        if options.max_tokens.is_some_and(|most| most < longest) {
            return Err(Error::argument(
                "max_tokens",
                format!("is less than the longest choice, of {longest} tokens"),
            ));
        }
        match prompt.len() {
            prompt if prompt + longest > context => Err(Error::ContextOverflow {
                prompt,
                limit: context,
            }),
            _ => Ok(Self(choices)),
        }
    }

    pub fn start(
        self,
        request: &Request,
        submit: impl Fn(Request) -> Result<Events>,
    ) -> Result<Scoring> {
        let mut options = GenerationOptions::new().logprobs(true);
        let asked = &request.options;
        (options.seed, options.reproducible, options.top_logprobs) =
            (asked.seed, asked.reproducible, asked.top_logprobs);
        let score = |(_, tokens): &(String, Vec<Token>)| {
            submit(Request {
                grammar: Some(Arc::new(Prefixed(tokens.clone(), None))),
                options: options.clone(),
                stream: false,
                ..request.clone()
            })
        };
        Ok(Scoring {
            requests: self.0.iter().map(score).collect::<Result<_>>()?,
            scored: Vec::new(),
            choices: self,
            options: asked.clone(),
            stream: request.stream,
        })
    }

    /// A choice that starts a longer one gets only what is left when that one's share is taken out.
    fn probabilities(&self, logprobs: &[f64]) -> Vec<f64> {
        let best = logprobs.iter().copied().fold(f64::MIN, f64::max);
        let mut longest_first: Vec<_> = (0..self.0.len()).collect();
        longest_first.sort_by_key(|&i| std::cmp::Reverse(self.0[i].1.len()));
        let mut shares = vec![0.0; self.0.len()];
        for i in longest_first {
            let longer = self
                .0
                .iter()
                .zip(&shares)
                .filter(|((_, tokens), _)| tokens.starts_with(&self.0[i].1));
            let taken: f64 = longer.map(|(_, share)| share).sum();
            shares[i] = ((logprobs[i] - best).exp() - taken).max(0.0);
        }
        let total: f64 = shares.iter().sum();
        shares.into_iter().map(|share| share / total).collect()
    }

    /// Each token's `logit_bias` is added to the log-probability of every choice that has it.
    fn biased(&self, shares: &[f64], options: &GenerationOptions) -> Vec<f64> {
        let bias = |token| {
            options
                .logit_bias
                .as_ref()?
                .get(token)
                .copied()
                .map(f64::from)
        };
        let scores =
            self.0.iter().zip(shares).map(|((_, tokens), share)| {
                share.ln() + tokens.iter().filter_map(bias).sum::<f64>()
            });
        let best = scores.clone().fold(f64::MIN, f64::max);
        let total: f64 = scores.clone().map(|score| (score - best).exp()).sum();
        scores.map(|score| (score - best).exp() / total).collect()
    }
}

#[derive(Debug)]
pub(crate) struct Scoring {
    requests: Vec<Events>,
    scored: Vec<Response>,
    choices: Choices,
    options: GenerationOptions,
    /// Whether the text is still to be sent ahead of the response.
    stream: bool,
}

impl Scoring {
    pub fn cancel(&mut self) {
        self.requests.iter_mut().for_each(Events::cancel);
    }

    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Event>> {
        while let Some(request) = self.requests.get_mut(self.scored.len()) {
            if let Event::Done(response) = ready!(request.poll_next(cx))? {
                self.scored.push(*response);
            }
        }
        let response = self.pick()?;
        Poll::Ready(Ok(match std::mem::take(&mut self.stream) {
            true => Event::Delta(Delta::Text(response.text)),
            false => Event::Done(Box::new(response)),
        }))
    }

    fn pick(&self) -> Result<Response> {
        if self
            .scored
            .iter()
            .any(|response| response.finish_reason == FinishReason::Length)
        {
            return Err(Error::OutOfMemory(
                "the context could not grow to hold every choice".into(),
            ));
        }
        let total = |response: &Response| {
            response
                .logprobs
                .iter()
                .flatten()
                .map(|t| f64::from(t.chosen.logprob))
                .sum()
        };
        let shares = self
            .choices
            .probabilities(&self.scored.iter().map(total).collect::<Vec<_>>());
        let probabilities = self.choices.biased(&shares, &self.options);
        let logprobs: Vec<_> = probabilities.iter().map(|p| p.ln() as f32).collect();
        let seed = self.scored[0].seed;
        let index = choose(&logprobs, &self.options, seed)
            .ok_or_else(|| Error::argument("logit_bias", "bans every choice"))?;

        let mut response = self.scored[index].clone();
        let texts = self.choices.0.iter().map(|(text, _)| text.clone());
        response.text = self.choices.0[index].0.clone();
        response.seed = seed;
        response.choices = Some(texts.zip(probabilities).collect());
        let wanted = self
            .options
            .logprobs
            .unwrap_or(self.options.top_logprobs > Some(0));
        response.logprobs.take_if(|_| !wanted);
        let stats = &mut response.stats;
        for other in &self.scored {
            stats.cached_tokens = stats.cached_tokens.min(other.stats.cached_tokens);
            stats.total_time = stats.total_time.max(other.stats.total_time);
        }
        (stats.time_to_first_token, stats.tokens_per_second) = (stats.total_time, 0.0);
        Ok(response)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_does_not_keep_the_share_of_those_that_it_starts() {
        let choices = Choices(
            [vec![1], vec![1, 2], vec![1, 2, 3], vec![4]]
                .map(|t| (String::new(), t))
                .into(),
        );
        let found = choices.probabilities(&[0.4, 0.3, 0.1, 0.1].map(f64::ln));
        for (found, wanted) in found.into_iter().zip([0.2, 0.4, 0.2, 0.2]) {
            assert!((found - wanted).abs() < 1e-9);
        }
    }
}
