//! The gated delta rule, the linear attention of Qwen3.5 and Qwen3-Next.
//!
//! A head's state has a row for each value, and for each token
//! `delta = beta * (value - decay * row·key)` and `row = decay * row + delta * key`. The result is
//! the new `row·query`. Rows do not depend on each other, so a band of them stays in the first-level
//! cache while all the tokens go by.

use std::slice;

use crate::isa::{Isa, MAX_LANES};
use crate::team::Team;
use crate::tensor::Tensor;

/// Rows in a band.
const BAND: usize = 32;

pub(super) struct GatedDelta<'a> {
    queries: Tensor<'a>,
    keys: Tensor<'a>,
    values: Tensor<'a>,
    log_decays: Tensor<'a>,
    betas: Tensor<'a>,
    states: Tensor<'a>,
    /// The results, and then the new states.
    output: Tensor<'a>,
}

/// One token, for one head.
struct Token<'a> {
    query: &'a [f32],
    key: &'a [f32],
    decay: f32,
    beta: f32,
}

impl<'a> GatedDelta<'a> {
    /// Leaves out a decay for each channel, and snapshots of earlier states.
    pub fn read(op: Tensor<'a>) -> Option<Self> {
        let sources = [0, 1, 2, 3, 4, 5].map(|index| op.source(index));
        let [queries, keys, values, log_decays, betas, states] = sources;
        let rule = Self {
            queries: queries?,
            keys: keys?,
            values: values?,
            log_decays: log_decays?,
            betas: betas?,
            states: states?,
            output: op,
        };
        let [size, heads, tokens, sequences] = rule.values.shape();
        let shares_heads = |tensor: Tensor<'_>| {
            let [width, _, rest @ ..] = tensor.shape();
            width == size && rest == [tokens, sequences]
        };
        let suits = sources.into_iter().flatten().all(Tensor::has_float_rows)
            && [rule.queries, rule.keys].into_iter().all(shares_heads)
            && [rule.log_decays.shape(), rule.betas.shape()] == [[1, heads, tokens, sequences]; 2]
            && rule.states.shape() == [size, size, heads, sequences]
            && rule.states.is_contiguous()
            && size.is_multiple_of(BAND.max(MAX_LANES))
            && op.0.op_params[0] == 1;
        suits.then_some(rule)
    }

    /// # Safety
    /// The tensors have their data.
    pub unsafe fn run<I: Isa>(&self, isa: I, team: &Team) {
        let [size, heads, tokens, sequences] = self.values.shape();
        let results = self.output.0.data.cast::<f32>();
        for band in team.static_chunk(sequences * heads * size / BAND) {
            let (row, head) = (band * BAND % size, band * BAND / size);
            let (head, sequence) = (head % heads, head / heads);
            let mut before = self
                .states
                .address::<f32>([row, head, sequence])
                .cast_const();
            let after = results.wrapping_add(size * (heads * tokens * sequences + band * BAND));
            for index in 0..tokens {
                let place = |tensor: Tensor<'_>| [head % tensor.shape()[1], index, sequence];
                let offset = ((sequence * tokens + index) * heads + head) * size + row;
                // SAFETY: all is within the shapes, and this band of the output is this thread's.
                unsafe {
                    let read = |tensor: Tensor<'a>| tensor.row::<f32>(place(tensor));
                    let token = Token {
                        query: read(self.queries),
                        key: read(self.keys),
                        decay: read(self.log_decays)[0].exp(),
                        beta: read(self.betas)[0],
                    };
                    let values = &read(self.values)[row..][..BAND];
                    let results = slice::from_raw_parts_mut(results.add(offset), BAND);
                    isa.run(
                        #[inline(always)]
                        || token.update(isa, [before, after], values, results),
                    );
                }
                before = after;
            }
        }
    }
}

impl Token<'_> {
    /// # Safety
    /// Both pointers are to a band, which may be the same one. The second can be written.
    #[inline(always)]
    unsafe fn update<I: Isa>(
        &self,
        isa: I,
        [before, after]: [*const f32; 2],
        values: &[f32],
        results: &mut [f32],
    ) {
        let (size, key) = (self.key.len(), isa.vectors(self.key));
        let query = &isa.vectors(self.query)[..key.len()];
        let at = |band: *const f32, row: usize, vector: usize| {
            band.wrapping_add(row * size + vector * I::LANES)
                .cast::<I::Lanes<f32>>()
                .cast_mut()
        };
        let mut overlap = isa.floats(0.0);
        for (key, query) in key.iter().zip(query) {
            overlap = isa.mul_add(isa.load(key), isa.load(query), overlap);
        }
        let (overlap, scale) = (isa.sum(overlap), (size as f32).sqrt().recip());

        // The new `row·query` follows from the old, so one pass gives both products.
        let (mut with_key, mut with_query) = ([0.0; BAND], [0.0; BAND]);
        for four in 0..BAND / 4 {
            let [mut keys, mut queries] = [[isa.floats(0.0); 4]; 2];
            for vector in 0..key.len() {
                let (key, query) = (isa.load(&key[vector]), isa.load(&query[vector]));
                for row in 0..4 {
                    // SAFETY: the caller's promise.
                    let state = isa.load(unsafe { &*at(before, 4 * four + row, vector) });
                    keys[row] = isa.mul_add(state, key, keys[row]);
                    queries[row] = isa.mul_add(state, query, queries[row]);
                }
            }
            with_key.as_chunks_mut().0[four] = isa.sums(keys);
            with_query.as_chunks_mut().0[four] = isa.sums(queries);
        }
        let mut deltas = [0.0; BAND];
        for row in 0..BAND {
            deltas[row] = self.beta * (values[row] - self.decay * with_key[row]);
            results[row] = scale * (self.decay * with_query[row] + deltas[row] * overlap);
        }

        let decay = isa.floats(self.decay);
        for (four, deltas) in deltas.as_chunks::<4>().0.iter().enumerate() {
            for (vector, key) in key.iter().enumerate() {
                let key = isa.load(key);
                for (row, &delta) in (4 * four..).zip(deltas) {
                    // SAFETY: the caller's promise.
                    unsafe {
                        let decayed = isa.load(&*at(before, row, vector)) * decay;
                        *at(after, row, vector) =
                            isa.store(isa.mul_add(isa.floats(delta), key, decayed));
                    }
                }
            }
        }
    }
}
