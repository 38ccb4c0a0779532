//! Fair queuing: whose request starts next, and whose gives up its slot.

use std::collections::HashMap;

use crate::Caller;

/// The order in which to start `waiting`, longest wait first. Clients take turns, and so do a
/// client's calls, starting with those that have the fewest `running`.
pub(super) fn order(running: &[Caller], waiting: &[Caller]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..waiting.len());
    let levels: [fn(&Caller) -> u64; 2] = [|caller| caller.call, |caller| caller.client];
    for level in levels {
        let mut counts = HashMap::<u64, usize>::new();
        let mut count = |caller| {
            let count = counts.entry(level(caller)).or_default();
            *count += 1;
            *count
        };
        running.iter().for_each(|caller| _ = count(caller));
        let mut turns = Vec::from_iter(order.iter().map(|&at| (count(&waiting[at]), at)));
        turns.sort_by_key(|&(turn, _)| turn);
        order = turns.into_iter().map(|(_, at)| at).collect();
    }
    order
}

/// The running request that should give its slot to `newcomer`: the youngest of whoever has the
/// most. Its caller is left with no fewer than the newcomer's, so the slot is not taken back.
pub(super) fn victim(running: &[Caller], newcomer: Caller) -> Option<usize> {
    let held = |caller: Caller| {
        let of_client = running.iter().filter(|it| it.client == caller.client);
        let of_call = running.iter().filter(|&&it| it == caller);
        (of_client.count(), of_call.count())
    };
    let (of_client, of_call) = held(newcomer);
    let has_more = |&at: &usize| match running[at].client == newcomer.client {
        true => held(running[at]).1 >= of_call + 2,
        false => held(running[at]).0 >= of_client + 2,
    };
    let richer = (0..running.len()).filter(has_more);
    richer.max_by_key(|&at| held(running[at]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clients_take_turns_and_then_their_calls() {
        let [batch, own, other] = [1, 1, 2].map(Caller::new);
        let waiting = [batch, batch, batch, own, other, other];
        assert_eq!(order(&[], &waiting), [0, 4, 3, 5, 1, 2]);
        assert_eq!(order(&[batch, batch], &waiting), [4, 5, 3, 0, 1, 2]);
    }

    #[test]
    fn only_a_caller_with_two_more_gives_up_a_slot() {
        let [batch, own, other] = [1, 1, 2].map(Caller::new);
        assert_eq!(victim(&[batch, batch, own], other), Some(1));
        assert_eq!(victim(&[batch, batch, other], own), Some(1));
        assert_eq!(victim(&[batch, batch, other], other), None);
        assert_eq!(victim(&[batch, own], Caller::new(1)), None);
    }
}
