use std::sync::Arc;

use futures_channel::mpsc::{UnboundedReceiver, unbounded};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::testing::{Hashing, Letters, Pattern, ROLLBACKS, VOCABULARY, limits};
use super::turns::TURN;
use super::*;
use crate::{
    Caller as Sender, Delta, GenerationOptions, Grammar, MEDIA_BIT, MediaSpan, Request, Response,
    Token, TokenLogprob,
};

type Caller = UnboundedReceiver<Result<Event>>;

fn text(len: usize, salt: Token) -> Vec<Token> {
    let token = |i: Token| (i * i / 3 + i * salt + salt) % (VOCABULARY - 1);
    (0..len as Token).map(token).collect()
}

fn request(prompt: Vec<Token>, max_tokens: usize) -> Request {
    let options = GenerationOptions::new().seed(1).ignore_eos(true);
    Request {
        prompt,
        options: options.max_tokens(max_tokens),
        stream: true,
        ..Request::default()
    }
}

impl Scheduler<Hashing> {
    fn ask(&mut self, request: Request) -> Caller {
        let (sink, caller) = unbounded();
        self.submit(Sequence::new(request, self.limits.max_len, Arc::new(Letters), sink).unwrap());
        caller
    }

    fn steps(&mut self, count: usize) {
        (0..count).for_each(|_| self.step(&|| false).unwrap());
    }

    fn drain(&mut self) {
        for _ in 0..100_000 {
            if self.is_idle() {
                return;
            }
            self.steps(1);
        }
        panic!("the scheduler is stuck");
    }

    fn answer(&mut self, request: Request) -> Result<Response> {
        let caller = self.ask(request);
        self.drain();
        outcome(caller)
    }
}

fn outcome(mut caller: Caller) -> Result<Response> {
    let mut streamed = String::new();
    loop {
        match caller.try_recv().expect("the reply has ended")? {
            Event::Delta(Delta::Text(text)) => streamed += &text,
            Event::Delta(_) | Event::State(_) => {}
            Event::Done(response) => {
                assert_eq!(streamed, response.text);
                return Ok(*response);
            }
        }
    }
}

fn pattern(fast_forward: bool) -> Arc<dyn Grammar> {
    Arc::new(Pattern {
        position: 0,
        fast_forward,
    })
}

/// A forced token takes no random number, so only greedy replies stay the same without forcing.
fn constrained(mut request: Request) -> Request {
    request.grammar = Some(pattern(true));
    request.options.temperature = Some(0.0);
    request
}

/// The text that a request gets with nothing shared, split or saved.
fn alone(request: Request, context: usize) -> String {
    alone_with(request, context, None)
}

fn alone_with(mut request: Request, context: usize, short_rope: Option<usize>) -> String {
    request.grammar = request.grammar.map(|_| pattern(false));
    let limits = Limits {
        batch: context,
        prefix_caching: false,
        short_rope,
        snapshot_bytes: 0,
        ..limits(context)
    };
    let mut scheduler = Scheduler::new(Hashing::new(context, 1, Rollback::Anywhere), limits);
    scheduler.answer(request).unwrap().text
}

#[test]
fn a_document_asked_about_at_once_is_prefilled_once() {
    for rollback in ROLLBACKS {
        let mut scheduler = Scheduler::new(Hashing::new(64, 8, rollback), limits(4096));
        let question = |i| request([text(300, 1), text(5, i)].concat(), 4);
        let callers: Vec<_> = (2..10).map(|i| scheduler.ask(question(i))).collect();
        scheduler.drain();
        let cached = callers
            .into_iter()
            .map(|c| outcome(c).unwrap().stats.cached_tokens);
        assert_eq!(cached.filter(|&count| count == 300).count(), 7);
        assert_eq!(scheduler.status().tokens_processed, 300 + 8 * (5 + 3));
    }
}

#[test]
fn turns_are_reused_after_other_conversations() {
    for rollback in ROLLBACKS {
        let mut scheduler = Scheduler::new(Hashing::new(512, 2, rollback), limits(512));
        let turn = |prompt: Vec<Token>| Request {
            history: Some(prompt.len()),
            ..request([prompt, text(3, 9)].concat(), 10)
        };
        for salt in 1..5 {
            scheduler.answer(turn(text(100, salt))).unwrap();
        }
        for prompt in [text(100, 1), [text(100, 2), text(20, 7)].concat()] {
            let reply = scheduler.answer(turn(prompt.clone())).unwrap();
            assert!(reply.stats.cached_tokens >= 100);
            assert_eq!(reply.text, alone(turn(prompt), 512));
        }
    }
}

#[test]
fn chunked_prefill_keeps_a_stream_flowing() {
    let mut scheduler = Scheduler::new(Hashing::new(2048, 2, Rollback::Anywhere), limits(2048));
    let mut decoding = scheduler.ask(request(text(4, 1), 100));
    scheduler.steps(1);
    let mut prefilling = scheduler.ask(request(text(1000, 2), 1));
    scheduler.steps(10);
    assert_eq!(std::iter::from_fn(|| decoding.try_recv().ok()).count(), 11);
    assert!(prefilling.try_recv().is_err());
}

#[test]
fn a_full_kv_cache_preempts_and_nobody_fails() {
    let mut scheduler = Scheduler::new(Hashing::new(128, 4, Rollback::Anywhere), limits(128));
    let requests = || (1..5).map(|salt| request(text(10, salt), 100));
    let callers: Vec<_> = requests().map(|r| scheduler.ask(r)).collect();
    scheduler.drain();
    assert!(scheduler.status().preemptions > 0);
    for (caller, request) in callers.into_iter().zip(requests()) {
        assert_eq!(outcome(caller).unwrap().text, alone(request, 128));
    }
}

#[test]
fn dropping_the_caller_stops_the_work() {
    let mut scheduler = Scheduler::new(Hashing::new(1024, 1, Rollback::Anywhere), limits(1024));
    let callers = [1, 2].map(|salt| scheduler.ask(request(text(500, salt), 100)));
    scheduler.steps(1);
    drop(callers);
    scheduler.steps(1);
    assert!(scheduler.is_idle());
    assert_eq!(scheduler.status().tokens_processed, 64);
}

#[test]
fn the_context_grows_only_as_far_as_memory_allows() {
    let mut backend = Hashing::new(32, 2, Rollback::Anywhere);
    backend.memory = 200;
    let mut scheduler = Scheduler::new(backend, limits(10_000));
    scheduler.answer(request(text(10, 1), 5)).unwrap();
    assert_eq!(scheduler.status().context_size, 32);

    let reply = scheduler.answer(request(text(10, 2), 5000)).unwrap();
    assert_eq!(reply.finish_reason, FinishReason::Length);
    assert_eq!(reply.stats.generated_tokens, 191);
    let long = || request(text(300, 3), 5);
    let Err(Error::OutOfMemory(refusal)) = scheduler.answer(long()) else {
        panic!("the prompt cannot fit");
    };
    assert!(refusal.contains("has 300 tokens") && refusal.contains("only 200"));

    scheduler.cache.backend().memory = usize::MAX;
    assert_eq!(scheduler.answer(long()).unwrap().text, alone(long(), 512));
}

#[test]
fn a_waiting_request_retries_growth_now_and_then() {
    let mut backend = Hashing::new(1000, 2, Rollback::Anywhere);
    backend.memory = 1000;
    let mut scheduler = Scheduler::new(backend, limits(10_000));
    let _running = scheduler.ask(request(text(10, 1), 900));
    let waiting = scheduler.ask(request(text(1500, 2), 1));
    scheduler.steps(400);
    assert_eq!(scheduler.cache.backend().growths, 2);

    scheduler.cache.backend().memory = usize::MAX;
    scheduler.steps(400);
    assert!(outcome(waiting).is_ok());
    assert_eq!(scheduler.status().running, 1);
}

#[test]
fn a_reply_that_passes_the_short_rope_range_is_computed_again() {
    let new = |short_rope| {
        let limits = Limits {
            short_rope,
            ..limits(512)
        };
        Scheduler::new(Hashing::new(16, 2, Rollback::Anywhere), limits)
    };
    let greedy = |prompt, max_tokens| {
        let mut request = request(prompt, max_tokens);
        request.options.temperature = Some(0.0);
        request
    };
    let mut scheduler = new(Some(50));
    let reply = scheduler.answer(greedy(text(40, 1), 30)).unwrap().text;
    assert_eq!(scheduler.status().tokens_processed, 50 + 69);

    let (short, long) = reply.split_at(11);
    assert_eq!(
        new(None).answer(greedy(text(40, 1), 11)).unwrap().text,
        short
    );
    let mut so_far = text(40, 1);
    so_far.extend(short.bytes().map(|letter| Token::from(letter - b'a')));
    assert_eq!(new(Some(0)).answer(greedy(so_far, 19)).unwrap().text, long);
}

#[test]
fn a_reproducible_request_runs_alone_and_cold() {
    let mut scheduler = Scheduler::new(Hashing::new(512, 4, Rollback::Anywhere), limits(512));
    let mut exact = request(text(50, 1), 5);
    exact.options.reproducible = Some(true);
    let [_before, exact, _after] =
        [request(text(50, 1), 5), exact, request(text(9, 2), 5)].map(|r| scheduler.ask(r));
    scheduler.drain();
    assert_eq!(outcome(exact).unwrap().stats.cached_tokens, 0);
    assert_eq!(scheduler.status().largest_batch, 1);
}

#[test]
fn a_short_request_passes_another_callers_batch() {
    for (client, rollback) in [0, 1].into_iter().cycle().zip(ROLLBACKS) {
        let mut scheduler = Scheduler::new(Hashing::new(2048, 4, rollback), limits(2048));
        let caller = Sender::new(client);
        let of_batch = |salt| Request {
            caller,
            ..request(text(5, salt), 200)
        };
        let batch = Vec::from_iter((0..20).map(|salt| scheduler.ask(of_batch(salt))));
        scheduler.steps(5);
        let short = scheduler.ask(request(text(5, 21), 1));
        scheduler.steps(2);
        assert_eq!(outcome(short).unwrap().text.len(), 1);
        scheduler.drain();
        assert_eq!(scheduler.status().preemptions, 1);
        for (salt, reply) in (0..).zip(batch) {
            assert_eq!(outcome(reply).unwrap().text, alone(of_batch(salt), 2048));
        }
    }
}

#[test]
fn callers_take_turns_where_requests_run_one_at_a_time() {
    for (slots, reproducible) in [(1, false), (4, true)] {
        let mut scheduler =
            Scheduler::new(Hashing::new(512, slots, Rollback::Anywhere), limits(512));
        let mut many = request(text(5, 1), 4);
        many.options.reproducible = Some(reproducible);
        let batch = Sender::new(0);
        let senders = (0..60).map(|at| if at % 2 == 0 { batch } else { Sender::new(1) });
        let _others = Vec::from_iter(senders.map(|caller| {
            scheduler.ask(Request {
                caller,
                ..many.clone()
            })
        }));
        for client in [0, 2] {
            let caller = Sender::new(client);
            let short = scheduler.ask(Request {
                caller,
                ..request(text(5, 2), 1)
            });
            scheduler.steps(25);
            assert_eq!(outcome(short).unwrap().text.len(), 1);
        }
    }
}

#[test]
fn a_long_reproducible_request_and_the_others_take_turns() {
    let ask = |salt, max_tokens, reproducible| {
        let mut request = request(text(9, salt), max_tokens);
        request.options.reproducible = Some(reproducible);
        request
    };
    for rollback in ROLLBACKS {
        for [long, short] in [[true, false], [false, true], [true, true]] {
            let mut scheduler = Scheduler::new(Hashing::new(1024, 2, rollback), limits(1024));
            let first = scheduler.ask(ask(1, 900, long));
            scheduler.steps(3);
            let second = scheduler.ask(ask(2, 5, short));
            scheduler.steps(TURN + 10);
            assert_eq!(outcome(second).unwrap().text, alone(ask(2, 5, short), 1024));
            scheduler.drain();
            assert_eq!(outcome(first).unwrap().text, alone(ask(1, 900, long), 1024));
            assert_eq!(scheduler.status().largest_batch, 1);
            assert!(!long || scheduler.status().tokens_processed == 908 + 13);
        }
    }
}

#[test]
fn only_a_few_requests_are_paused_at_once() {
    let mut scheduler = Scheduler::new(Hashing::new(512, 2, Rollback::Anywhere), limits(512));
    let mut exact = request(text(9, 1), 400);
    exact.options.reproducible = Some(true);
    let _callers = [(); 12].map(|()| {
        let caller = Sender::default();
        scheduler.ask(Request {
            caller,
            ..exact.clone()
        })
    });
    scheduler.steps(12 * TURN);
    let paused = scheduler.waiting.iter().filter(|s| s.paused.is_some());
    assert_eq!(paused.count(), 4);
}

fn scored(mut request: Request) -> Request {
    request.scores = true;
    request.options.top_logprobs = Some(1);
    request
}

/// Each found as the first token of a reply that can be no other.
fn scores_one_by_one(prompt: &[Token]) -> Vec<TokenLogprob> {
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

#[test]
fn a_failed_step_spoils_no_later_request() {
    for rollback in ROLLBACKS {
        let mut backend = Hashing::new(512, 2, rollback);
        backend.failing = vec![2];
        let mut scheduler = Scheduler::new(backend, limits(512));
        let ask = || request(text(200, 1), 5);
        assert!(matches!(scheduler.answer(ask()), Err(Error::Engine(_))));
        assert_eq!(scheduler.answer(ask()).unwrap().text, alone(ask(), 512));
    }
}

#[test]
fn forced_tokens_take_no_steps_of_their_own() {
    let mut scheduler = Scheduler::new(Hashing::new(512, 1, Rollback::Nowhere), limits(512));
    let reply = scheduler
        .answer(constrained(request(text(1, 1), 40)))
        .unwrap();
    assert_eq!(
        (reply.text.len(), reply.finish_reason),
        (40, FinishReason::Stop)
    );
    assert_eq!(scheduler.status().steps, 40 / 5 * 3);
}

#[test]
fn drafts_save_steps_and_leave_a_seeded_reply_as_it_was() {
    for rollback in ROLLBACKS {
        let limits = Limits {
            speculate: true,
            ..limits(512)
        };
        let mut scheduler = Scheduler::new(Hashing::new(512, 2, rollback), limits);
        let ask = || request(text(9, 1), 300);
        assert_eq!(scheduler.answer(ask()).unwrap().text, alone(ask(), 512));
        let status = scheduler.status();
        assert!(status.steps + status.accepted_tokens >= 300);
        assert_eq!(status.steps < 300, rollback != Rollback::Nowhere);
        assert_eq!(
            status.drafted_tokens > status.accepted_tokens,
            rollback != Rollback::Nowhere
        );
    }
}

#[test]
fn a_document_is_reused_by_questions_that_come_in_turn() {
    for rollback in ROLLBACKS {
        for (question, second) in [(20, 550), (200, 0)] {
            let mut scheduler = Scheduler::new(Hashing::new(1024, 2, rollback), limits(1024));
            let cached = [2, 3, 4].map(|salt| {
                let ask = || request([text(600, 1), text(question, salt)].concat(), 4);
                let reply = scheduler.answer(ask()).unwrap();
                assert_eq!(reply.text, alone(ask(), 1024));
                reply.stats.cached_tokens
            });
            assert!(cached[1] >= second && cached[2] >= 550, "{cached:?}");
        }
    }
}

/// Puts an image in the prompt. All images start alike, as if their hashes collided.
fn with_picture(mut request: Request, at: usize, picture: Token) -> Request {
    let at = at.min(request.prompt.len() - 1);
    let cells = (0..9).map(|cell| MEDIA_BIT | (cell * picture));
    request.prompt.splice(at..at, cells);
    request.spans = vec![MediaSpan {
        cells: at..at + 9,
        media: Arc::new(picture),
    }];
    request
}

#[test]
fn a_picture_is_encoded_once() {
    for rollback in ROLLBACKS {
        let mut scheduler = Scheduler::new(Hashing::new(512, 2, rollback), limits(512));
        let ask = |len, picture| with_picture(request(text(len, 1), 5), 4, picture);
        for request in [ask(30, 1), ask(40, 1), ask(40, 2)] {
            assert_eq!(
                scheduler.answer(request.clone()).unwrap().text,
                alone(request, 512)
            );
        }
        assert_eq!(scheduler.status().media_encoded, 2);
    }
}

#[test]
fn requests_with_different_adapters_take_turns() {
    let mut scheduler = Scheduler::new(Hashing::new(512, 4, Rollback::Anywhere), limits(512));
    let mut callers = [0, 1, 1].map(|key| {
        let mut request = request(text(4, 1), 100);
        request.adapters.key = key;
        scheduler.ask(request)
    });
    scheduler.steps(10);
    for caller in &mut callers {
        assert_eq!(std::iter::from_fn(|| caller.try_recv().ok()).count(), 5);
    }
}

#[test]
fn a_saved_prompt_is_not_prefilled_again_by_another_engine() {
    for rollback in ROLLBACKS {
        let new = || Scheduler::new(Hashing::new(16, 2, rollback), limits(512));
        let task = |task| Request {
            task,
            ..request(text(100, 1), 1)
        };
        let (mut first, mut second) = (new(), new());
        let mut saver = first.ask(task(Task::Save));
        first.drain();
        let Ok(Ok(Event::State(state))) = saver.try_recv() else {
            panic!("nothing was saved")
        };
        second.answer(task(Task::Restore(Arc::new(state)))).unwrap();
        let ask = || request(text(110, 1), 5);
        let reply = second.answer(ask()).unwrap();
        assert_eq!(
            (reply.stats.cached_tokens, reply.text),
            (100, alone(ask(), 512))
        );
        second.clear_prefix_cache();
        assert_eq!(second.answer(ask()).unwrap().stats.cached_tokens, 0);
    }
}

fn draft_model() -> DraftModel<Hashing> {
    DraftModel::new(
        Hashing::new(8, 1, Rollback::Anywhere),
        16,
        VOCABULARY as usize,
    )
}

#[test]
fn a_draft_model_proposes_what_it_would_write() {
    let mut greedy = request(text(40, 1), 6);
    greedy.options.temperature = Some(0.0);
    let mut model = draft_model();
    for prompt in [text(50, 2), text(40, 1)] {
        while !model.catch_up(&prompt, 64).unwrap() {}
    }
    let draft = model.propose(6, |_| (true, true));
    let letters: Vec<_> = draft
        .into_iter()
        .flat_map(|token| crate::Tokenizer::piece(&Letters, token))
        .collect();
    assert_eq!(letters, alone(greedy, 512).as_bytes());
    assert_eq!(model.catch_up(&[1, MEDIA_BIT, 2], 64), None);
}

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
    ) {
        let limits = Limits { batch, snapshot_bytes, speculate, short_rope, ..limits(context) };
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
        scheduler.cache.evict_idle();
        prop_assert_eq!(scheduler.status().context_used, 0);
    }
}
