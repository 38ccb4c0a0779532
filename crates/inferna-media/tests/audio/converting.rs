//! Mixing and resampling.

use inferna_media::Converter;

use crate::support::*;

fn mixed_in_pieces(channels: &[Vec<f32>], size: usize) -> Vec<f32> {
    let mut converter = Converter::mixing(RATE).unwrap();
    let mut out = Vec::new();
    for at in (0..channels[0].len()).step_by(size) {
        let piece = |channel: &Vec<f32>| channel[at..].iter().take(size).copied().collect();
        let piece: Vec<_> = channels.iter().map(piece).collect();
        out.extend(&converter.push(&piece, RATE).unwrap()[0]);
        assert!(at + piece[0].len() - out.len() < RATE as usize / 20);
    }
    out.extend(&converter.finish()[0]);
    out
}

fn mixed(channels: &[Vec<f32>]) -> Vec<f32> {
    let out = mixed_in_pieces(channels, 137);
    assert!(out == mixed_in_pieces(channels, 20_000));
    out
}

fn scaled(samples: &[f32], gain: f32) -> Vec<f32> {
    samples.iter().map(|x| x * gain).collect()
}

fn hiss(len: usize, seed: u32, gain: f32) -> impl Iterator<Item = f32> {
    noise(len, seed)
        .into_iter()
        .map(move |x| (f32::from(x) / 128.0 - 1.0) * gain)
}

#[test]
fn ordinary_stereo_gives_the_mean() {
    let left = voice(RATE, 2.0);
    let others = [
        scaled(&left, 0.5),
        scaled(&left, 0.0),
        voice(RATE, 4.0).split_off(left.len()),
        hiss(left.len(), 1, 0.3).collect(),
    ];
    for right in others {
        let mean: Vec<_> = left
            .iter()
            .zip(&right)
            .map(|(l, r)| (l + r) / 2.0)
            .collect();
        assert!(mixed(&[left.clone(), right]) == mean);
    }
}

#[test]
fn opposite_phases_do_not_cancel() {
    let sound = voice(RATE, 2.0);
    let (silence, opposite) = (scaled(&sound, 0.0), scaled(&sound, -1.0));
    assert!(mixed(&[sound.clone(), opposite.clone()]) == sound);
    let noisy = opposite
        .iter()
        .zip(hiss(sound.len(), 1, 0.2))
        .map(|(x, n)| 0.7 * x + n);
    assert!(
        snr(
            &mixed(&[sound.clone(), noisy.collect()])[3200..],
            &sound[3200..]
        ) > 7.0
    );
    let four = [silence, sound.clone(), opposite.clone(), opposite];
    assert!(snr(&mixed(&four), &scaled(&sound, 0.75)) > 100.0);
}

#[test]
fn the_phase_may_change_on_the_way() {
    let left = voice(RATE, 3.0);
    let mut right = left.clone();
    right[16_123..32_456].iter_mut().for_each(|x| *x = -*x);
    let found = mixed(&[left.clone(), right]);
    let wrong = found
        .iter()
        .zip(&left)
        .filter(|(found, wanted)| found != wanted);
    // Only a block that holds both phases loses anything.
    assert!(wrong.count() < 2 * 900);
}

#[test]
fn channels_stay_apart_through_a_change_of_rate() {
    let mut converter = Converter::by_channel(RATE).unwrap();
    let first = voice(44_100, 1.0);
    let pieces = [
        converter
            .push(&[first.clone(), scaled(&first, -0.5)], 44_100)
            .unwrap(),
        converter.push(&[voice(8000, 1.0)], 8000).unwrap(),
    ];
    let grown = converter.push(&vec![vec![0.0]; 3], 8000).unwrap_err();
    assert!(grown.to_string().contains("from 2 to 3 channels"));
    let rest = converter.finish();
    let [left, right] = [0, 1].map(|i| [&pieces[0][i][..], &pieces[1][i], &rest[i]].concat());
    let wanted = voice(RATE, 1.0);
    assert_eq!((left.len(), right.len()), (32_000, 32_000));
    assert!(snr(&left, &wanted.repeat(2)) > 15.0);
    assert!(
        snr(
            &right,
            &[scaled(&wanted, -0.5), scaled(&wanted, 0.0)].concat()
        ) > 15.0
    );
}

#[test]
fn bad_pieces_are_refused() {
    assert!(Converter::mixing(0).is_err());
    let push = |channels: &[Vec<f32>], rate| Converter::by_channel(RATE)?.push(channels, rate);
    assert!(push(&[], RATE).is_err());
    assert!(push(&[vec![0.0], vec![]], RATE).is_err());
    assert!(push(&vec![vec![0.0]; 9], RATE).is_err());
    assert!(push(&[vec![0.0]], 999).is_err());
}
