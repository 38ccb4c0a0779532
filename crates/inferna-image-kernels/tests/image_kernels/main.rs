//! Each kernel on seeded odd shapes. The scalar reference is compared with the operation's
//! definition in doubles, and every instruction set of this CPU with the reference.

#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod tensor;

use std::sync::atomic::AtomicUsize;

use inferna_image_kernels::*;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use self::tensor::{Kind, Tensor, places};

/// `PROPTEST_CASES` overrides the number.
fn cases(cases: u32) -> Config {
    let asked = std::env::var_os("PROPTEST_CASES").map(|_| Config::default().cases);
    Config {
        cases: asked.unwrap_or(cases),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

struct Shared(Kernel, *mut f32);
unsafe impl Sync for Shared {}

impl Shared {
    fn run(&self, set: InstructionSet, team: Team<'_>) {
        unsafe { self.0.run(set, self.1, team, &mut Scratch::default()) }
    }
}

fn compute(kernel: Kernel, set: InstructionSet, threads: usize, count: usize) -> Vec<f32> {
    const MARGIN: usize = 64;
    let mut output = vec![f32::NAN; count + 2 * MARGIN];
    let shared = Shared(kernel, output[MARGIN..].as_mut_ptr());
    let counter = AtomicUsize::new(0);
    let team = Team {
        size: threads,
        counter: &counter,
    };
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| shared.run(set, team));
        }
    });
    assert_eq!(counter.into_inner(), 0);
    let inside = Vec::from_iter(output.drain(MARGIN..MARGIN + count));
    assert!(
        output.iter().all(|value| value.is_nan()),
        "{set:?} wrote outside"
    );
    inside
}

/// Where products are of 16-bit integers.
const NARROW: f64 = 5e-4;

/// Three deviations of a sum of this many terms. A sum can be small by chance, but not its error.
fn reach(terms: usize) -> f64 {
    1e6 * (terms as f64).sqrt()
}

/// `tolerance` is a share of the largest output, or of `reach` if that is more.
fn check(kernel: Kernel, expected: impl Iterator<Item = f64>, tolerance: f64, reach: f64) {
    let expected = Vec::from_iter(expected);
    let largest = expected
        .iter()
        .fold(reach, |most, value| value.abs().max(most));
    let assert_near = |found: &[f32], wanted: &[f64], tolerance: f64, name: &str| {
        for (index, (&found, wanted)) in found.iter().zip(wanted).enumerate() {
            let is_near = (f64::from(found) - wanted).abs() <= tolerance * largest;
            assert!(is_near, "{name} has {found} for {wanted} at {index}");
        }
    };
    let reference = compute(kernel, InstructionSet::SCALAR, 1, expected.len());
    assert_near(&reference, &expected, tolerance, "scalar");
    let reference = Vec::from_iter(reference.into_iter().map(f64::from));
    for (name, set) in InstructionSet::tuned() {
        let alone = compute(kernel, set, 1, expected.len());
        assert_near(&alone, &reference, tolerance.min(1e-4), name);
        assert!(
            alone == compute(kernel, set, 3, expected.len()),
            "{name} depends on its threads"
        );
    }
}

/// Mostly small, and sometimes past the size of a block.
fn size(small: usize, large: usize) -> impl Strategy<Value = usize> {
    prop_oneof![3 => 1..=small, 1 => large..large + 40]
}

fn axis() -> impl Strategy<Value = Axis> {
    (1..=4usize, 1..=3usize, 0..=2usize, 1..=2usize).prop_map(
        |(taps, stride, padding, dilation)| Axis {
            taps,
            stride,
            padding,
            dilation,
        },
    )
}

fn plain(taps: usize, padding: usize) -> Axis {
    Axis {
        taps,
        stride: 1,
        padding,
        dilation: 1,
    }
}

/// The sizes are of x, y, z, channels, filters and images.
fn check_convolution(sizes: [usize; 6], axes: [Axis; 3], [doubled, adds, halves]: [bool; 3]) {
    let [x, y, z] =
        [0, 1, 2].map(|axis| sizes[axis].max(axes[axis].dilation * (axes[axis].taps - 1) + 1));
    let [.., channels, filters, images] = sizes;
    let [across, down, deep] = axes.map(|axis| axis.taps);
    // Halves could not hold this input.
    let input = Tensor::padded([x, y, z, channels * images], Kind::F32, 1e6);
    let kind = if halves { Kind::F16 } else { Kind::F32 };
    let weights = Tensor::dense([across * down * deep * channels, filters, 1, 1], kind, 1.0);
    let mut convolution = Convolution {
        input: View {
            shape: [x, y, z, channels],
            ..input.view()
        },
        images: (images, channels * input.view().strides[3]),
        doubled,
        weights: weights.view(),
        axes,
        bias: None,
        residual: None,
    };
    let [width, height, depth] = convolution.outputs();
    let shape = [width, height, depth, filters * images];
    let (bias, residual) = (
        Tensor::dense([filters, 1, 1, 1], Kind::F32, 1e6),
        Tensor::dense(shape, Kind::F32, 1e6),
    );
    (convolution.bias, convolution.residual) =
        adds.then(|| (bias.floats(), residual.floats())).unzip();
    let expected = places(shape).map(|place| {
        let (image, filter) = (place[3] / filters, place[3] % filters);
        let terms = places([across, down, deep, channels])
            .enumerate()
            .filter_map(|(index, tap)| {
                let from = |axis: usize| {
                    let Axis {
                        stride,
                        padding,
                        dilation,
                        ..
                    } = axes[axis];
                    let from =
                        (place[axis] * stride + tap[axis] * dilation).checked_sub(padding)?;
                    Some(from >> usize::from(doubled && axis < 2))
                        .filter(|&from| from < [x, y, z][axis])
                };
                Some(
                    weights.at([index, filter, 0, 0])
                        * input.at([from(0)?, from(1)?, from(2)?, image * channels + tap[3]]),
                )
            });
        terms.sum::<f64>() + f64::from(adds) * (bias.at([filter, 0, 0, 0]) + residual.at(place))
    });
    let is_winograd = axes[..2]
        .iter()
        .all(|axis| (axis.taps, axis.stride, axis.dilation) == (3, 1, 1));
    let tolerance = if is_winograd && width * height >= 48 {
        5e-5
    } else {
        NARROW
    };
    check(
        Kernel::Convolution(convolution),
        expected,
        tolerance,
        reach(weights.view().shape[0]),
    );
}

#[test]
fn convolutions_cross_every_block() {
    let flat = |axis| [axis, axis, plain(1, 0)];
    check_convolution([75, 70, 1, 2, 3, 2], flat(plain(3, 1)), [false, true, true]);
    check_convolution(
        [99, 90, 1, 1, 67, 1],
        flat(plain(3, 1)),
        [false, true, true],
    );
    check_convolution(
        [17, 16, 1, 131, 18, 1],
        flat(plain(3, 1)),
        [false, true, true],
    );
    check_convolution(
        [3, 2, 1, 790, 650, 1],
        flat(plain(1, 0)),
        [false, true, true],
    );
    let strided = Axis {
        stride: 2,
        ..plain(3, 1)
    };
    check_convolution([19, 17, 1, 101, 7, 1], flat(strided), [false, true, true]);
}

/// A product of rows that all hold `row`, on each side.
fn squares(row: impl Fn(usize) -> f32, set: InstructionSet) -> Vec<f32> {
    let side = Tensor::new([700, 7, 1, 1], Kind::F32, 0, |[k, ..], _| row(k));
    let product = Product {
        weights: side.view(),
        input: side.view(),
        bias: None,
        residual: None,
    };
    compute(Kernel::Product(product), set, 1, 49)
}

#[test]
fn integers_neither_overflow_nor_hide_what_is_not_finite() {
    for (name, set) in InstructionSet::tuned() {
        let is_near = |found: Vec<f32>, wanted: f32| {
            found.iter().all(|x| (x - wanted).abs() <= 1e-3 * wanted)
        };
        for size in [0.0, 1e-9, -1.0, 1e9] {
            assert!(
                is_near(squares(|_| size, set), 700.0 * size * size),
                "{name}"
            );
            assert!(
                is_near(squares(|k| size * f32::from(k == 5), set), size * size),
                "{name}"
            );
        }
        for bad in [f32::NAN, f32::INFINITY] {
            let found = squares(|k| if k == 5 { bad } else { 1.0 }, set);
            assert!(!found.iter().any(|x| x.is_finite()), "{name}");
        }
    }
}

proptest! {
    #![proptest_config(cases(40))]

    #[test]
    fn three_by_three(
        (x, y, z) in (size(12, 60), 1..7usize, 1..4usize),
        (channels, filters) in prop_oneof![(size(20, 60), 1..5usize), (1..4usize, size(20, 60))],
        (left, top, deep, images) in (0..4usize, 0..3usize, 1..4usize, 1..3usize),
        flags: [bool; 3],
    ) {
        let axes = [plain(3, left), plain(3, top), plain(deep, 0)];
        check_convolution([x, y, z, channels, filters, images], axes, flags);
    }

    #[test]
    fn any_convolution(
        sizes in (size(12, 60), 1..9usize, 1..5usize, 1..6usize, 1..15usize, 1..3usize),
        (x, y, z) in (axis(), axis(), axis()),
        flags: [bool; 3],
    ) {
        check_convolution(sizes.into(), [x, y, Axis { padding: 0, ..z }], flags);
    }

    #[test]
    fn products(
        (depth, tokens, features) in prop_oneof![
            (size(40, 780), 1..15usize, size(40, 120)),
            (1..20usize, size(40, 780), 1..20usize),
        ],
        kind in select(&[Kind::F32, Kind::F16, Kind::Bf16, Kind::Blocks][..]),
        (matrices, shared, adds) in (1..3usize, 1..3usize, any::<bool>()),
    ) {
        let depth = depth.next_multiple_of(kind.block());
        let weights = Tensor::padded([depth, features, matrices, 1], kind, 1.0);
        let input = Tensor::padded([depth, tokens, matrices * shared, shared], Kind::F32, 1e6);
        let shape = [features, tokens, matrices * shared, shared];
        let bias = Tensor::dense([features, 1, 1, 1], Kind::F32, 1e6);
        let residual = Tensor::dense(shape, Kind::F32, 1e6);
        let expected = places(shape).map(|place @ [feature, token, third, fourth]| {
            let term = |k| {
                weights.at([k, feature, third / shared, 0]) * input.at([k, token, third, fourth])
            };
            let added = f64::from(adds) * (bias.at(place) + residual.at(place));
            (0..depth).map(term).sum::<f64>() + added
        });
        let product = Product {
            weights: weights.view(),
            input: input.view(),
            bias: adds.then(|| bias.floats()),
            residual: adds.then(|| residual.floats()),
        };
        check(Kernel::Product(product), expected, NARROW, reach(depth));
    }

    #[test]
    fn attention(
        (count, length) in prop_oneof![(size(20, 60), 1..20usize), (1..20usize, size(30, 190))],
        (depth, features) in (1..42usize, 1..23usize),
        (groups, group, batches) in (1..3usize, 1..3usize, 1..3usize),
        masking in prop::option::of(any::<[bool; 3]>()),
        (loudness, interleaves_heads) in (select(&[1.0, 6.0][..]), any::<bool>()),
    ) {
        let heads = groups * group;
        let queries = Tensor::padded([depth, count, heads, batches], Kind::F32, loudness);
        let keys = Tensor::padded([depth, length, groups, batches], Kind::F32, loudness);
        let values = Tensor::padded([length, features, groups, batches], Kind::F32, 1e6);
        let mask = masking.map(|[each_query, each_head, halves]| {
            let shape = [length, count.pow(each_query.into()), heads.pow(each_head.into()), 1];
            // The first keys are all masked, so a whole block of them may be.
            Tensor::new(shape, if halves { Kind::F16 } else { Kind::F32 }, 3, |[key, ..], noise| {
                if key < length * 2 / 3 { f32::NEG_INFINITY } else { noise }
            })
        });
        let shape = match interleaves_heads {
            true => [1, heads, count, batches],
            false => [1, count, heads, batches],
        };
        let expected = places(shape).flat_map(|[_, one, other, batch]| {
            let (head, query) = if interleaves_heads { (one, other) } else { (other, one) };
            let weights = Vec::from_iter((0..length).map(|key| {
                let term = |k| {
                    queries.at([k, query, head, batch]) * keys.at([k, key, head / group, batch])
                };
                let bias = mask.as_ref().map_or(0.0, |mask| mask.at([key, query, head, batch]));
                (0.25 * (0..depth).map(term).sum::<f64>() + bias).exp()
            }));
            Vec::from_iter((0..features).map(|feature| {
                let value = |key| values.at([key, feature, head / group, batch]);
                let term = |key: usize| weights[key] * value(key);
                (0..length).map(term).sum::<f64>() / weights.iter().sum::<f64>()
            }))
        });
        let attention = Attention {
            queries: queries.view(),
            keys: keys.view(),
            values: values.swapped(),
            mask: mask.as_ref().map(Tensor::view),
            scale: 0.25,
            interleaves_heads,
        };
        check(Kernel::Attention(attention), expected, 5e-5, 1e-3);
    }

    #[test]
    fn norms_activations_and_gates(
        (width, height, groups, group) in (size(40, 1100), 1..4usize, 1..9usize, 1..5usize),
        (norm, padding) in (0..3usize, select(&[0, 3][..])),
        activation in select(&[Activation::Identity, Activation::Silu, Activation::Gelu][..]),
        operands in prop::array::uniform3(prop::option::of(select(&[4, 1, 15, 10][..]))),
    ) {
        let shape = [width, height, groups * group, 2];
        // A mean that is far from 0 would spoil a variance that is taken in one pass.
        let mean = if norm > 0 { 50.0 } else { 0.0 };
        let input = Tensor::new(shape, Kind::F32, padding, |_, noise| mean + 9.0 * noise);
        let [scale, shift, gate] = operands.map(|axes| {
            let kept = |axes: u32| std::array::from_fn(|axis| shape[axis].pow(axes >> axis & 1));
            axes.map(|axes| Tensor::dense(kept(axes), Kind::F32, 2.0))
        });
        let values = Vec::from_iter(places(shape).map(|place| input.at(place)));
        let normed = values.chunks([1, width, width * height * group][norm]).flat_map(|values| {
            let count = values.len() as f64;
            let mean = values.iter().sum::<f64>() / count;
            let variance = values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count;
            let divisor = (variance + 0.5).sqrt();
            values.iter().map(move |&x| if norm > 0 { (x - mean) / divisor } else { x })
        });
        let expected = normed.zip(places(shape)).map(|(x, place)| {
            let at = |operand: &Option<Tensor>| operand.as_ref().map(|operand| operand.at(place));
            let x = x * at(&scale).unwrap_or(1.0) + at(&shift).unwrap_or(0.0);
            let inner = (2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3));
            at(&gate).unwrap_or(1.0) * match activation {
                Activation::Identity => x,
                Activation::Silu => x / (1.0 + (-x).exp()),
                Activation::Gelu => 0.5 * x * (1.0 + inner.tanh()),
            }
        });
        let elementwise = Elementwise {
            input: input.view(),
            norm: [Norm::None, Norm::Layer(0.5), Norm::Group(groups as u32, 0.5)][norm],
            scale: scale.as_ref().map(Tensor::view),
            shift: shift.as_ref().map(Tensor::view),
            activation,
            gate: gate.as_ref().map(Tensor::view),
        };
        check(Kernel::Elementwise(elementwise), expected, 2e-5, 1e-3);
    }

    #[test]
    fn transpositions(shape in (size(40, 250), size(40, 60), 1..3usize, 1..3usize)) {
        let input = Tensor::padded(shape.into(), Kind::F32, 1.0);
        let expected = places(input.swapped().shape).map(|[a, b, c, d]| input.at([b, a, c, d]));
        let transposition = Transposition { input: input.swapped() };
        check(Kernel::Transposition(transposition), expected, 0.0, 0.0);
    }
}
