//! Any mix of requests, in any order, gets the replies that each would get alone.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::scoring::{scored, scores_one_by_one};
use super::*;
use crate::Caller as Sender;

#[derive(Debug, Clone)]
struct Job {
    request: Request,
    steps_before: usize,
    cancel_after: Option<usize>,
}

/// Prompts are a few stock passages in any order, so that many share a start.
fn job() -> impl Strategy<Value = Job> {
    let passages =
        prop::collection::vec((0..3u32).prop_map(|i| text(1 + 14 * i as usize, i)), 1..5);
    let flags = (any::<bool>(), prop::bool::weighted(0.1));
    let timing = (0..6usize, prop::option::weighted(0.2, 0..4usize));
    (
        passages,
        prop_oneof![9 => 1..60usize, 1 => 60..200usize],
        prop::option::of(0..100usize),
        flags,
        timing,
    )
        .prop_map(
            |(
                passages,
                max_tokens,
                history,
                (ignore_eos, reproducible),
                (steps_before, cancel_after),
            )| {
                let mut request = request(passages.concat(), max_tokens);
                request.history = history;
                request.options = request
                    .options
                    .ignore_eos(ignore_eos)
                    .reproducible(reproducible);
                Job {
                    request,
                    steps_before,
                    cancel_after,
                }
            },
        )
}

/// A key of adapters, and an image with its place.
fn extras() -> impl Strategy<Value = (Option<u64>, Option<(usize, Token)>)> {
    (
        prop::option::weighted(0.3, 1..3u64),
        prop::option::weighted(0.3, (0..3usize, 1..3u32)),
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn no_schedule_changes_any_reply(
        jobs in prop::collection::vec((job(), prop::bool::weighted(0.3), extras()), 1..12),
        (speculate, drafts) in any::<(bool, bool)>(),
        (cells, slots, rollback) in (1..200usize, 1..6usize, prop::sample::select(&ROLLBACKS[..])),
        (context, batch) in (130..400usize, 1..70usize),
        snapshot_bytes in prop::sample::select(vec![0, 100, 100_000]),
        short_rope in prop::option::weighted(0.3, 1..120usize),
        poisoned in prop::collection::vec(prop::bool::weighted(0.05), 12),
        scoring in prop::collection::vec(prop::bool::weighted(0.1), 12),
        senders in prop::collection::vec(0..4usize, 12),
        resident_cells in prop::option::weighted(0.3, 0..500usize),
    ) {
        let (copy_per_cell, reshape) = Default::default();
        let gpu = resident_cells.map(|resident_cells| GpuCosts { resident_cells, copy_per_cell, reshape });
        let limits = Limits { batch, snapshot_bytes, speculate, short_rope, gpu, ..limits(context) };
        let mut backend = Hashing::new(cells, slots, rollback);
        // No reply has the end token in it.
        backend.poison = Some(VOCABULARY - 1);
        let mut scheduler = Scheduler::new(backend, limits);
        scheduler = scheduler.with_draft_model(drafts.then(draft_model));
        let mut callers = Vec::new();
        let mut scoring = scoring.into_iter();
        let calls = [0, 0, 1, 2].map(Sender::new);
        let mut senders = senders.into_iter().map(|call| calls[call]);
        for ((mut job, constrain, (adapters, picture)), poisoned) in jobs.into_iter().zip(poisoned) {
            if poisoned {
                job.request.prompt[0] = VOCABULARY - 1;
            }
            job.request.caller = senders.next().unwrap();
            job.request.adapters.key = adapters.unwrap_or(0);
            if let Some((at, picture)) = picture {
                job.request = with_picture(job.request, 15 * at, picture);
            }
            if scoring.next().unwrap() && picture.is_none() && !constrain {
                job.request = scored(job.request);
            }
            if constrain {
                job.request = constrained(job.request);
            }
            scheduler.steps(job.steps_before);
            let caller = scheduler.ask(job.request.clone());
            match job.cancel_after {
                Some(steps) => scheduler.steps(steps),
                None => callers.push((caller, job.request, poisoned)),
            }
        }
        scheduler.drain();
        for (caller, request, poisoned) in callers {
            let reply = outcome(caller).ok();
            let is_plain = request.scores && request.adapters.key == 0 && short_rope.is_none();
            if let Some(reply) = reply.as_ref().filter(|_| is_plain) {
                prop_assert_eq!(&reply.prompt_logprobs[1..], scores_one_by_one(&request.prompt));
            }
            let expected = (!poisoned).then(|| alone_with(request, context, short_rope));
            prop_assert_eq!(reply.map(|reply| reply.text), expected);
        }
        scheduler.cache.evict_idle(usize::MAX / 2);
        prop_assert_eq!(scheduler.status().context_used, 0);
    }
}
