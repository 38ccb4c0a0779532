//! The log-probabilities of prompts.

use super::*;
use crate::TokenLogprob;

pub(super) fn scored(mut request: Request) -> Request {
    request.scores = true;
    request.options.top_logprobs = Some(1);
    request
}

/// Each found as the first token of a reply that can be no other.
pub(super) fn scores_one_by_one(prompt: &[Token]) -> Vec<TokenLogprob> {
    let mut scheduler = Scheduler::new(Hashing::new(512, 1, Rollback::Anywhere), limits(512));
    let score = |len: usize| {
        let mut request = request(prompt[..len].into(), 1);
        request.options.top_logprobs = Some(1);
        request.grammar = Some(Arc::new(crate::Prefixed(vec![prompt[len]], None)));
        scheduler
            .answer(request)
            .unwrap()
            .logprobs
            .unwrap()
            .remove(0)
    };
    (1..prompt.len()).map(score).collect()
}

#[test]
fn endings_of_one_text_are_scored_for_little_more_than_one() {
    for (rollback, together) in ROLLBACKS
        .map(|it| (it, true))
        .into_iter()
        .chain([(Rollback::Anywhere, false)])
    {
        let mut scheduler = Scheduler::new(Hashing::new(512, 4, rollback), limits(512));
        let prompts = [2, 3, 4, 5].map(|salt| [text(300, 1), text(5, salt)].concat());
        let callers = prompts.clone().map(|prompt| {
            scheduler.steps(if together { 0 } else { 100 });
            scheduler.ask(Request {
                task: Task::Read,
                ..scored(request(prompt, 1))
            })
        });
        scheduler.drain();
        assert!(scheduler.status().tokens_processed < 305 * 12 / 10);
        for (caller, prompt) in callers.into_iter().zip(prompts) {
            let response = outcome(caller).unwrap();
            assert_eq!(response.stats.generated_tokens, 0);
            assert_eq!(response.prompt_logprobs[1..], scores_one_by_one(&prompt));
        }
    }
}
