//! How callers share the slots, and take turns with a request that runs alone.

use super::*;
use crate::Caller as Sender;
use crate::scheduler::turns::TURN;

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
