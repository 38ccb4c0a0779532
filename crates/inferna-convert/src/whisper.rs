//! Whisper, in whisper.cpp's own format: sizes, mel filters, the vocabulary, and then each tensor
//! after its shape and name.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use inferna_core::{Error, OnProgress, Result, Stage};
use inferna_llama::{FileType, TensorEntry, TensorType};
use serde::Deserialize;

use crate::folder::Folder;
use crate::plan::plan;
use crate::tensors::{Tensor, weight};
use crate::weights::Weights;

const FREQUENCIES: usize = 201;

#[derive(Debug, Deserialize)]
struct Shape {
    vocab_size: usize,
    d_model: usize,
    num_mel_bins: usize,
    max_source_positions: usize,
    max_target_positions: usize,
    encoder_layers: usize,
    encoder_attention_heads: usize,
    decoder_layers: usize,
    decoder_attention_heads: usize,
}

pub(crate) struct Whisper {
    shape: Shape,
    /// The bytes of each token of text.
    pieces: Vec<Vec<u8>>,
}

impl Whisper {
    pub fn read(folder: &Folder) -> Result<Self> {
        let config = folder.json("config.json")?;
        let shape =
            Shape::deserialize(&config).map_err(|e| folder.damaged(format!("config.json: {e}")))?;
        let usual = (51864..=51866).contains(&shape.vocab_size)
            && (shape.max_source_positions, shape.max_target_positions) == (1500, 448)
            && [80, 128].contains(&shape.num_mel_bins)
            && (32..=4096).contains(&shape.d_model)
            && shape.d_model.is_multiple_of(32)
            && [shape.encoder_layers, shape.decoder_layers]
                .iter()
                .all(|count| (1..=32).contains(count))
            && config["scale_embedding"] != true;
        if !usual {
            return Err(folder
                .damaged("its sizes are not those of a Whisper model that whisper.cpp can run"));
        }
        let ids = match folder.json("tokenizer.json")?["model"]["vocab"].take() {
            serde_json::Value::Null => folder.json("vocab.json")?,
            ids => ids,
        };
        let ids = BTreeMap::<String, usize>::deserialize(ids)
            .map_err(|_| folder.damaged("it has no tokenizer.json or vocab.json"))?;
        let mut pieces = vec![
            Vec::new();
            if shape.vocab_size == 51864 {
                50256
            } else {
                50257
            }
        ];
        for (spelling, id) in ids {
            if let Some(piece) = pieces.get_mut(id) {
                *piece = spelling
                    .chars()
                    .map(byte_of)
                    .collect::<Option<_>>()
                    .ok_or_else(|| folder.damaged("its vocabulary is not byte-level"))?;
            }
        }
        Ok(Self { shape, pieces })
    }

    fn modules(&self) -> Vec<Tensor> {
        let Shape {
            d_model: width,
            num_mel_bins: bands,
            ..
        } = self.shape;
        let mut modules = Vec::new();
        let mut add = |theirs: String, ours: String, shape: &[usize], bias| {
            modules.push(weight(&theirs, &ours, shape).bias(bias));
        };
        for (theirs, ours, shape, bias) in [
            (
                "encoder.conv1",
                "encoder.conv1",
                &[width, bands, 3][..],
                true,
            ),
            ("encoder.conv2", "encoder.conv2", &[width, width, 3], true),
            (
                "encoder.embed_positions",
                "encoder.positional_embedding",
                &[1500, width],
                false,
            ),
            ("encoder.layer_norm", "encoder.ln_post", &[width], true),
            (
                "decoder.embed_positions",
                "decoder.positional_embedding",
                &[448, width],
                false,
            ),
            (
                "decoder.embed_tokens",
                "decoder.token_embedding",
                &[self.shape.vocab_size, width],
                false,
            ),
            ("decoder.layer_norm", "decoder.ln", &[width], true),
        ] {
            add(theirs.into(), ours.into(), shape, bias);
        }
        let attentions = [("self_attn", "attn"), ("encoder_attn", "cross_attn")];
        for (side, layers, attentions) in [
            ("encoder", self.shape.encoder_layers, &attentions[..1]),
            ("decoder", self.shape.decoder_layers, &attentions),
        ] {
            for index in 0..layers {
                let mut add = |theirs: &str, ours: &str, shape: &[usize], bias| {
                    add(
                        format!("{side}.layers.{index}.{theirs}"),
                        format!("{side}.blocks.{index}.{ours}"),
                        shape,
                        bias,
                    );
                };
                for (theirs, ours) in attentions {
                    add(
                        &format!("{theirs}_layer_norm"),
                        &format!("{ours}_ln"),
                        &[width],
                        true,
                    );
                    for (short, long) in
                        [("q", "query"), ("k", "key"), ("v", "value"), ("out", "out")]
                    {
                        add(
                            &format!("{theirs}.{short}_proj"),
                            &format!("{ours}.{long}"),
                            &[width, width],
                            short != "k",
                        );
                    }
                }
                add("final_layer_norm", "mlp_ln", &[width], true);
                add("fc1", "mlp.0", &[4 * width, width], true);
                add("fc2", "mlp.2", &[width, 4 * width], true);
            }
        }
        modules
    }

    pub fn write(
        &self,
        folder: &Folder,
        path: &Path,
        file_type: FileType,
        on_progress: OnProgress<'_>,
    ) -> Result<()> {
        // ggml numbers the type of a file as llama.cpp does, and quantized ones have version 2.
        let (matrices, file_id) = match file_type.uniform() {
            Some(format @ (TensorType::F32 | TensorType::F16)) => (format, file_type.id()),
            Some(TensorType::Q8_0) => (TensorType::Q8_0, 2000 + file_type.id()),
            _ => {
                return Err(Error::argument(
                    "type",
                    "Whisper is converted to Q8_0, F16 or F32",
                ));
            }
        };
        let weights = Weights::open(folder)?;
        let mut tensors = plan(
            &self.modules(),
            "model.",
            &|name| name == "proj_out.weight",
            &weights,
            matrices,
            folder,
        )?;
        for TensorEntry {
            name,
            shape,
            format,
        } in tensors.iter_mut().map(|tensor| &mut tensor.entry)
        {
            if name.contains("positional") {
                (*name, *format) = (name.replace(".weight", ""), TensorType::F32);
            } else if name.contains("conv") && shape.len() == 1 {
                shape.push(1);
            } else if name.contains("conv") && matrices != TensorType::F32 {
                *format = TensorType::F16;
            }
        }
        let mut out = BufWriter::new(File::create(path).map_err(Error::at(path))?);
        let mut put = |bytes: &[u8]| out.write_all(bytes).map_err(Error::at(path));
        put(&self.header(file_id))?;
        let total = tensors.iter().map(|tensor| tensor.entry.bytes()).sum();
        let mut done = 0;
        for tensor in &tensors {
            let TensorEntry {
                name,
                shape,
                format,
            } = &tensor.entry;
            put(&numbers(
                [shape.len(), name.len(), format.id() as usize]
                    .into_iter()
                    .chain(shape.iter().rev().copied()),
            ))?;
            put(name.as_bytes())?;
            tensor.encode(&mut |bytes| {
                done += bytes.len() as u64;
                put(bytes)
                    .and_then(|()| on_progress(Stage::Converting.at(file_type.name(), done, total)))
            })?;
        }
        out.flush().map_err(Error::at(path))
    }

    fn header(&self, file_id: u32) -> Vec<u8> {
        let Shape {
            d_model: width,
            num_mel_bins: bands,
            ..
        } = self.shape;
        let encoder = [
            1500,
            width,
            self.shape.encoder_attention_heads,
            self.shape.encoder_layers,
        ];
        let decoder = [
            448,
            width,
            self.shape.decoder_attention_heads,
            self.shape.decoder_layers,
        ];
        let sizes = [
            &[self.shape.vocab_size][..],
            &encoder,
            &decoder,
            &[bands, file_id as usize, bands, FREQUENCIES],
        ];
        let mut header = [b"lmgg".into(), numbers(sizes.concat())].concat();
        header.extend(mel_filters(bands).flat_map(f32::to_le_bytes));
        header.extend(numbers([self.pieces.len()]));
        for piece in &self.pieces {
            header.extend(numbers([piece.len()]).iter().chain(piece));
        }
        header
    }
}

fn numbers(values: impl IntoIterator<Item = usize>) -> Vec<u8> {
    values
        .into_iter()
        .flat_map(|value| (value as u32).to_le_bytes())
        .collect()
}

/// GPT-2 spells a printable byte as itself, and the others in order from U+0100.
fn byte_of(spelling: char) -> Option<u8> {
    match u8::try_from(spelling) {
        Ok(byte) => Some(byte),
        Err(_) => (0..=32)
            .chain(127..=160)
            .chain([173])
            .nth(spelling as usize - 256),
    }
}

/// Triangles of equal area, evenly spaced on Slaney's scale from 0 to 8 kHz. That scale is linear
/// up to 1 kHz, which is 15, and then rises by 27 for each factor of 6.4.
fn mel_filters(bands: usize) -> impl Iterator<Item = f32> {
    let top = 15.0 + 27.0 * 8f64.log(6.4);
    let corner = move |index: usize| match top * index as f64 / (bands + 1) as f64 {
        mel if mel < 15.0 => mel * 1000.0 / 15.0,
        mel => 1000.0 * 6.4f64.powf((mel - 15.0) / 27.0),
    };
    (0..bands * FREQUENCIES).map(move |index| {
        let (hertz, [low, peak, high]) = (
            40.0 * (index % FREQUENCIES) as f64,
            [0, 1, 2].map(|next| corner(index / FREQUENCIES + next)),
        );
        let height = ((hertz - low) / (peak - low))
            .min((high - hertz) / (high - peak))
            .max(0.0);
        (height * 2.0 / (high - low)) as f32
    })
}
