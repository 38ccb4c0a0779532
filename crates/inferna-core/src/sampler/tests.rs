use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Token 0 ends a reply, and each token is spelled as its digit.
struct Digits;

impl Tokenizer for Digits {
    fn piece(&self, token: Token) -> Vec<u8> {
        token.to_string().into()
    }

    fn is_control(&self, _: Token) -> bool {
        false
    }

    fn end_tokens(&self) -> &[Token] {
        &[0]
    }
}

const SHARES: [f32; 4] = [0.5, 0.3, 0.15, 0.05];

fn unfiltered() -> GenerationOptions {
    let options = GenerationOptions::new().temperature(1.0);
    options.top_k(0).top_p(1.0).min_p(0.0)
}

fn draws(options: &GenerationOptions, shares: &[f32], count: usize) -> Vec<Token> {
    draws_by(Sampler::new(options, None, 7), shares, count)
}

fn draws_by(mut sampler: Sampler, shares: &[f32], count: usize) -> Vec<Token> {
    let mut context = Vec::new();
    for _ in 0..count {
        let mut logits: Vec<_> = shares.iter().map(|p| p.ln()).collect();
        let token = sampler
            .sample(&mut logits, &context, &Digits, None)
            .unwrap();
        sampler.count(token);
        context.push(token);
    }
    context
}

fn seen(options: GenerationOptions) -> Vec<Token> {
    Vec::from_iter(BTreeSet::from_iter(draws(&options, &SHARES, 500)))
}

#[test]
fn draws_follow_the_tempered_distribution() {
    for temperature in [0.5, 1.0, 2.0] {
        let tokens = draws(&unfiltered().temperature(temperature), &SHARES, 20_000);
        let weights = SHARES.map(|p| p.powf(temperature.recip()));
        for (token, weight) in (0..).zip(weights) {
            let share = tokens.iter().filter(|&&t| t == token).count() as f32 / 20_000.0;
            assert!((share - weight / weights.iter().sum::<f32>()).abs() < 0.015);
        }
    }
}

#[test]
fn each_filter_keeps_what_it_should() {
    assert_eq!(seen(unfiltered()), [0, 1, 2, 3]);
    assert_eq!(seen(unfiltered().temperature(0.0)), [0]);
    assert_eq!(seen(unfiltered().temperature(1e-40)), [0]);
    assert_eq!(seen(unfiltered().top_k(3)), [0, 1, 2]);
    assert_eq!(seen(unfiltered().top_p(0.7)), [0, 1]);
    assert_eq!(seen(unfiltered().top_p(0.0)), [0]);
    assert_eq!(seen(unfiltered().min_p(0.25)), [0, 1, 2]);
    // The entropy is 1.14 nats, and token 1's surprise of 1.20 is the nearest.
    assert_eq!(seen(unfiltered().typical_p(0.2)), [1]);
    // The logits are 0, 0.51, 1.20 and 2.30 below the best, with a deviation of 0.86.
    assert_eq!(seen(unfiltered().top_n_sigma(1.0)), [0, 1]);
    assert_eq!(seen(unfiltered().top_n_sigma(2.0)), [0, 1, 2]);
    assert_eq!(seen(unfiltered().xtc_probability(1.0)), [2, 3]);
    assert_eq!(
        seen(unfiltered().xtc_probability(1.0).xtc_threshold(0.4)),
        [0, 1, 2, 3]
    );
    assert_eq!(
        seen(unfiltered().xtc_probability(0.5).temperature(0.0)),
        [0, 2]
    );
    assert_eq!(seen(unfiltered().ignore_eos(true)), [1, 2, 3]);
    let bias = [(1, f32::NEG_INFINITY), (2, -100.0)].into();
    assert_eq!(seen(unfiltered().logit_bias(bias)), [0, 3]);
}

#[test]
fn penalties_move_a_greedy_choice() {
    let greedy = || GenerationOptions::new().temperature(0.0);
    let run = |options| draws(&options, &SHARES, 6);
    assert_eq!(run(greedy().presence_penalty(0.6)), [0, 1, 0, 0, 0, 0]);
    assert_eq!(run(greedy().frequency_penalty(0.65)), [0, 1, 0, 1, 2, 0]);
    assert_eq!(run(greedy().repeat_penalty(10.0)), [0, 1, 2, 3, 0, 0]);
    let short = greedy().repeat_penalty(10.0).repeat_last_n(1);
    assert_eq!(run(short), [0, 1, 0, 1, 0, 1]);
}

#[test]
fn dry_breaks_a_repeat_when_its_penalty_passes_the_gap() {
    let dry = || {
        GenerationOptions::new()
            .temperature(0.0)
            .dry_multiplier(0.4)
    };
    let run = |options| draws(&options, &SHARES, 6);
    // The gap is 0.51, and repeats of two and three tokens cost 0.4 and 0.7.
    assert_eq!(run(dry()), [0, 0, 0, 0, 1, 0]);
    assert_eq!(run(dry().dry_allowed_length(1)), [0, 0, 0, 1, 0, 0]);
    assert_eq!(run(dry().dry_base(1.0)), [0; 6]);
    assert_eq!(run(dry().dry_penalty_last_n(3)), [0; 6]);
    assert_eq!(run(dry().dry_sequence_breakers(vec!["0".into()])), [0; 6]);
}

#[test]
fn filters_act_in_the_order_given() {
    let seen = |filters: &[Filter]| {
        let sampler = Sampler::new(&GenerationOptions::new(), Some(filters.into()), 7);
        BTreeSet::from_iter(draws_by(sampler, &SHARES, 500)).len()
    };
    let cool = Filter::Temperature(0.5);
    let top_p = Filter::TopP(0.6, 1);
    assert_eq!([seen(&[top_p, cool]), seen(&[cool, top_p])], [2, 1]);
    assert_eq!(seen(&[Filter::TopP(0.1, 3)]), 3);
}

#[test]
fn mirostat_holds_surprise_near_its_target() {
    let zipf: Vec<_> = (1..=2000).map(|rank| (rank as f32).powf(-1.1)).collect();
    for (version, tau) in [(1, 2.0), (1, 5.0), (2, 2.0), (2, 5.0)] {
        let options = GenerationOptions::new().temperature(1.0);
        let tokens = draws(&options.mirostat(version).mirostat_tau(tau), &zipf, 2000);
        let counts = (0..2000).map(|t| tokens.iter().filter(|&&x| x == t).count());
        let shares = counts.filter(|&n| n > 0).map(|n| n as f32 / 2000.0);
        let entropy: f32 = shares.map(|p| -p * p.log2()).sum();
        assert!((entropy - tau).abs() < 0.5, "v{version} {tau} {entropy}");
    }
}

#[test]
fn nothing_is_sampled_from_nan() {
    let mut sampler = Sampler::new(&unfiltered(), None, 0);
    assert!(
        sampler
            .sample(&mut [f32::NAN; 4], &[], &Digits, None)
            .is_err()
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn top_k_agrees_with_a_full_sort(
        logits in prop::collection::vec((-20..20i8).prop_map(f32::from), 1..400),
        k in 1..80usize,
    ) {
        let mut sorted: Vec<Token> = (0..logits.len() as Token).collect();
        sorted.sort_by(|&a, &b| logits[b as usize].total_cmp(&logits[a as usize]));
        sorted.truncate(k);
        prop_assert_eq!(Candidates::top(&logits, k).unwrap().tokens(), sorted);
    }
}
