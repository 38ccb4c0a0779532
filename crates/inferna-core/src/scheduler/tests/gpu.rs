//! What the scheduler does otherwise on a GPU.

use super::*;

fn on_gpu(resident_cells: usize, copy_per_cell: Duration, reshape: Duration) -> Scheduler<Hashing> {
    let limits = Limits {
        gpu: Some(GpuCosts {
            resident_cells,
            copy_per_cell,
            reshape,
        }),
        speculate: true,
        ..limits(4096)
    };
    Scheduler::new(Hashing::new(512, 8, Rollback::Anywhere), limits)
}

/// The cached tokens of each conversation's second turn.
fn take_turns(scheduler: &mut Scheduler<Hashing>, len: usize) -> [usize; 3] {
    let mut turn = |len| {
        [1, 2, 3].map(|salt| {
            let ask = || request(text(len, salt), 4);
            let reply = scheduler.answer(ask()).unwrap();
            assert_eq!(reply.text, alone(ask(), 4096));
            reply.stats.cached_tokens
        })
    };
    turn(len);
    turn(len + 10)
}

#[test]
fn conversations_stay_in_a_kv_cache_that_grows_for_them() {
    let mut scheduler = on_gpu(1000, Duration::ZERO, Duration::ZERO);
    assert!(take_turns(&mut scheduler, 300).iter().all(|&n| n >= 300));
    assert_eq!(scheduler.cache.backend().saves, 0);
    assert_eq!(scheduler.status().context_size, 1024);

    scheduler.answer(request(text(600, 4), 4)).unwrap();
    assert!(scheduler.status().context_used <= 1000);
}

#[test]
fn where_it_cannot_grow_they_make_way() {
    let mut scheduler = on_gpu(1000, Duration::ZERO, Duration::ZERO);
    scheduler.cache.backend().memory = 512;
    assert!(take_turns(&mut scheduler, 300).iter().all(|&n| n >= 300));
}

#[test]
fn only_what_is_dearer_to_compute_again_is_copied() {
    let dear = Duration::from_secs(60);
    for (len, copy_per_cell, is_copied) in [
        (300, Duration::ZERO, true),
        (300, dear, false),
        (100, Duration::ZERO, false),
    ] {
        let mut scheduler = on_gpu(0, copy_per_cell, Duration::ZERO);
        assert_eq!(take_turns(&mut scheduler, len)[1] >= len, is_copied);
        assert_eq!(scheduler.cache.backend().saves > 0, is_copied);
    }
}

#[test]
fn only_a_long_prompt_has_its_recurrent_state_saved() {
    for (len, saves) in [(200, 0), (300, 1)] {
        let limits = on_gpu(1000, Duration::ZERO, Duration::ZERO).limits;
        let mut scheduler = Scheduler::new(Hashing::new(512, 8, Rollback::Fork), limits);
        scheduler.answer(request(text(len, 1), 1)).unwrap();
        assert_eq!(scheduler.cache.backend().saves, saves);
    }
}

#[test]
fn no_draft_is_made_that_gains_less_than_a_change_of_shape_costs() {
    for (reshape, drafts) in [(Duration::ZERO, true), (Duration::from_secs(3600), false)] {
        let mut scheduler = on_gpu(0, Duration::ZERO, reshape);
        scheduler.answer(request(text(9, 1), 300)).unwrap();
        assert_eq!(scheduler.status().drafted_tokens > 0, drafts);
    }
}
