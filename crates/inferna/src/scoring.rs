//! How likely a model finds given text.

use inferna_core::{Error, GenerationOptions, Result, Task, TokenLogprob};

use crate::preprocessor::Job;
use crate::{Generation, Llm, Prompt};

impl Llm {
    /// The log-probability of each token of each text, after the first, with the `top_logprobs`
    /// likeliest tokens in its place. What texts start with in common is computed once.
    pub fn score<P: Into<Prompt>>(
        &self,
        texts: impl IntoIterator<Item = P>,
        top_logprobs: usize,
    ) -> Result<Vec<Vec<TokenLogprob>>> {
        pollster::block_on(self.score_async(texts, top_logprobs))
    }

    /// As [`score`](Self::score). Dropping the future cancels the work.
    pub async fn score_async<P: Into<Prompt>>(
        &self,
        texts: impl IntoIterator<Item = P>,
        top_logprobs: usize,
    ) -> Result<Vec<Vec<TokenLogprob>>> {
        let options = GenerationOptions::new()
            .top_logprobs(top_logprobs)
            .truncate(false);
        let job = |llm: &Self, text: Prompt| {
            let raw = !matches!(text, Prompt::Chat(_));
            llm.scoring_job(text, &options.clone().raw(raw), false)
        };
        let responses = self.run_all(texts, &options, job).await?;
        Ok(responses
            .into_iter()
            .map(|mut response| response.prompt_logprobs.split_off(1))
            .collect())
    }

    /// As [`submit`](Self::submit), with the prompt's log-probabilities in the response.
    #[doc(hidden)]
    pub fn submit_scored(
        &self,
        prompt: Prompt,
        options: &GenerationOptions,
        generates: bool,
    ) -> Result<Generation> {
        self.start(self.scoring_job(prompt, options, generates)?)
    }

    fn scoring_job(
        &self,
        prompt: Prompt,
        options: &GenerationOptions,
        generates: bool,
    ) -> Result<Job> {
        let mut job = self.job(prompt, options)?;
        if job.choices.is_some() || !job.request.spans.is_empty() {
            return Err(Error::argument(
                "prompt",
                "cannot be scored with choices, pictures or sounds",
            ));
        }
        job.request.scores = true;
        job.request.task = if generates { Task::Reply } else { Task::Read };
        Ok(job)
    }
}
