//! A vector or a score for each passage of a batch.

use std::sync::Arc;

use inferna_core::{
    BatchEntry, DecodeError, Encode, Error, LoadOptions, MAX_PACKED, Passage, Pooling, Result,
    Token,
};
use inferna_runtime::Compute;
use llama_cpp_sys_2 as sys;

use crate::context::{Context, Forward, Settings};
use crate::ffi::inferna_reserve_outputs;
use crate::segments::Segments;
use crate::{Head, Header, Model};

/// Our attention takes cells in multiples of this, so a batch without a KV cache is filled up to one.
const PADDING: [Token; 32] = [0; 32];
/// Below this many tokens, the padding would cost more than our attention saves.
const WORTH_PADDING: usize = 96;

/// An embedding model or a cross-encoder, with its working memory.
pub struct Encoder {
    model: Arc<Model>,
    settings: Settings,
    compute: Compute,
    /// With the most tokens that it holds. It is replaced when a longer text comes.
    context: Option<(Context, usize)>,
    /// Whether attention is causal, so that a text can be encoded in chunks.
    causal: bool,
    /// `None` if llama.cpp's graph has the classifier, and gives one logit for a pair.
    head: Option<Head>,
    segments: Option<Segments>,
}

impl Encoder {
    /// Without a `head`, it runs the classifier in llama.cpp's graph. With `segments`, the second
    /// text of a pair is marked as such.
    pub fn new(
        model: Arc<Model>,
        header: &Header,
        options: &LoadOptions,
        head: Option<Head>,
        segments: bool,
    ) -> Result<Self> {
        let settings = Settings {
            batch: options
                .n_batch
                .unwrap_or(512)
                .next_multiple_of(PADDING.len()),
            slots: MAX_PACKED + 1,
            pooling: Some(if head.is_none() {
                sys::LLAMA_POOLING_TYPE_RANK
            } else {
                sys::LLAMA_POOLING_TYPE_NONE
            }),
            ..Settings::new(&model, options, usize::MAX)
        };
        let segments = if segments {
            Segments::read(header)?
        } else {
            None
        };
        let mut encoder = Self {
            compute: model.compute(options)?,
            model,
            settings,
            context: None,
            causal: header.is_causal(),
            head,
            segments,
        };
        encoder.make_room(0)?;
        Ok(encoder)
    }

    /// The length of its vectors.
    pub fn dimension(&self) -> usize {
        self.head.as_ref().map_or(1, Head::width)
    }

    fn make_room(&mut self, tokens: usize) -> Result<()> {
        if self
            .context
            .as_ref()
            .is_none_or(|(_, cells)| *cells < tokens)
        {
            self.context = None;
            let cells = tokens.max(self.settings.batch).next_multiple_of(256);
            let settings = Settings {
                batch: if self.causal {
                    self.settings.batch
                } else {
                    cells
                },
                ..self.settings.clone()
            };
            let context = Context::new(self.model.clone(), &settings, cells)?;
            let row = self.model.vocab_size() + self.model.output_width();
            let bytes = settings.batch.max(settings.slots) * row * size_of::<f32>();
            // SAFETY: the context is live, and each step points its outputs into the buffer anew.
            unsafe { inferna_reserve_outputs(context.raw(), bytes) };
            self.context = Some((context, cells));
        }
        Ok(())
    }
}

impl Model {
    /// The length of the vector that it gives for each token.
    pub fn output_width(&self) -> usize {
        // SAFETY: the model is live.
        unsafe { sys::llama_model_n_embd_out(self.raw()) as usize }
    }
}

impl Encode for Encoder {
    fn encode(
        &mut self,
        batch: &[&Passage],
        abandoned: &(dyn Fn() -> bool + Sync),
    ) -> Result<Vec<Vec<f32>>> {
        let total: usize = batch.iter().map(|passage| passage.tokens.len()).sum();
        let padding = if self.causal || self.model.kernels.is_none() || total < WORTH_PADDING {
            0
        } else {
            total.next_multiple_of(PADDING.len()) - total
        };
        self.make_room(total + padding)?;
        let scores = self.head.is_none();
        let dimension = if scores { 1 } else { self.model.output_width() };
        let (context, _) = self.context.as_mut().expect("room was just made");
        context.clear();
        // A passage that is long enough for LongRoPE's long factors is alone in its batch.
        context.use_long_rope(self.model.needs_long_rope(batch[0].tokens.len()));
        let mut results = vec![vec![0.0; dimension]; batch.len()];
        // Only a passage that is alone in its batch is longer than a step.
        let step = if self.causal {
            self.settings.batch
        } else {
            usize::MAX
        };
        for start in (0..batch[0].tokens.len()).step_by(step) {
            let parts = batch
                .iter()
                .map(|passage| &passage.tokens[start..])
                .chain((padding > 0).then_some(&PADDING[..padding]));
            let entry = |(slot, tokens): (usize, &'_ [Token])| (slot, tokens.len().min(step));
            let entries: Vec<_> = parts
                .clone()
                .enumerate()
                .map(entry)
                .zip(parts)
                .map(|((slot, len), tokens)| BatchEntry {
                    slot,
                    start,
                    tokens: &tokens[..len],
                    outputs: len,
                })
                .collect();
            let mut vectors = self
                .segments
                .as_ref()
                .map(|segments| segments.vectors(batch, padding));
            let lease = self.compute.resources().lease();
            let forward = Forward {
                compute: &mut self.compute,
                lease: &lease,
                abandoned,
            };
            let decoded = context.decode(forward, &entries, vectors.as_deref_mut());
            drop(lease);
            decoded.map_err(|error| match error {
                DecodeError::Aborted => Error::Cancelled,
                DecodeError::Failed(reason) => Error::Engine(reason),
            })?;
            let mut rows = 0..;
            for ((entry, passage), result) in entries.iter().zip(batch).zip(&mut results) {
                for (position, row) in (start..start + entry.tokens.len()).zip(&mut rows) {
                    let weight = match passage.pooling {
                        _ if scores => f32::from(position == 0),
                        _ if position < passage.skipped => 0.0,
                        Pooling::Mean => 1.0 / (passage.tokens.len() - passage.skipped) as f32,
                        Pooling::Last => f32::from(position + 1 == passage.tokens.len()),
                        _ => f32::from(position == passage.skipped),
                    };
                    if weight > 0.0 {
                        let output = output(context, scores.then_some(entry.slot), row, dimension)?;
                        result
                            .iter_mut()
                            .zip(output)
                            .for_each(|(sum, x)| *sum += weight * x);
                    }
                }
            }
        }
        if let Some(head) = &self.head {
            results = results.into_iter().map(|x| head.apply(x)).collect();
        }
        if results.iter().flatten().all(|x| x.is_finite()) {
            return Ok(results);
        }
        context.scrub();
        Err(Error::Engine("the model gave NaN".into()))
    }
}

/// The last step's score for a slot or, without one, its vector for a row.
fn output(context: &mut Context, slot: Option<usize>, row: i32, len: usize) -> Result<&[f32]> {
    // SAFETY: the context is live, and gives null for what the step did not compute.
    let data = unsafe {
        match slot {
            Some(slot) => sys::llama_get_embeddings_seq(context.raw(), slot as i32),
            None => sys::llama_get_embeddings_ith(context.raw(), row),
        }
    };
    if data.is_null() {
        return Err(Error::Engine(inferna_runtime::take_error()));
    }
    // SAFETY: a score has at least one number and a vector has `len`, until the next step.
    Ok(unsafe { std::slice::from_raw_parts(data, len) })
}
