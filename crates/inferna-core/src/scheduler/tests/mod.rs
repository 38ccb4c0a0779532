mod gpu;
mod schedules;
mod scoring;
mod sharing;

use std::sync::Arc;

use futures_channel::mpsc::{UnboundedReceiver, unbounded};

use super::testing::{Hashing, Letters, Pattern, ROLLBACKS, VOCABULARY, limits};
use super::*;
use crate::{Delta, GenerationOptions, Grammar, MEDIA_BIT, MediaSpan, Request, Response, Token};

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
