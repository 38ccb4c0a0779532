//! The input is a GGUF file.

use inferna::{GgufContext, LoadOptions, MemoryEstimate, ModelInfo};

const WIDTH: u64 = 8;
const TOKENS: [&str; 4] = ["<unk>", "<s>", "</s>", "<0x0A>"];

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

/// A Llama with one layer, whose weights are zero.
pub fn seeds() -> Vec<Vec<u8>> {
    let whole = |key, value: u32| (key, 4u32, value.to_le_bytes().to_vec());
    let count = (TOKENS.len() as u64).to_le_bytes();
    let tokens = [&8u32.to_le_bytes()[..], &count, &TOKENS.map(text).concat()].concat();
    let keys = [
        ("general.architecture", 8, text("llama")),
        whole("llama.context_length", 64),
        whole("llama.block_count", 1),
        whole("llama.embedding_length", WIDTH as u32),
        whole("llama.feed_forward_length", WIDTH as u32),
        whole("llama.attention.head_count", 1),
        (
            "llama.attention.layer_norm_rms_epsilon",
            6,
            1e-5f32.to_le_bytes().into(),
        ),
        ("tokenizer.ggml.model", 8, text("llama")),
        ("tokenizer.ggml.tokens", 9, tokens),
    ];
    let mut tensors = vec![("token_embd".to_owned(), vec![WIDTH, TOKENS.len() as u64])];
    for name in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"] {
        tensors.push((name.into(), vec![WIDTH]));
    }
    for name in "attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down".split(' ') {
        tensors.push((format!("blk.0.{name}"), vec![WIDTH, WIDTH]));
    }

    let mut file = b"GGUF\x03\0\0\0".to_vec();
    let mut offset = 0u64;
    file.extend(
        [tensors.len(), keys.len()]
            .map(|n| (n as u64).to_le_bytes())
            .concat(),
    );
    for (key, kind, value) in keys {
        file.extend([text(key), kind.to_le_bytes().into(), value].concat());
    }
    for (name, shape) in tensors {
        file.extend(text(&format!("{name}.weight")));
        file.extend((shape.len() as u32).to_le_bytes());
        file.extend(shape.iter().flat_map(|size| size.to_le_bytes()));
        file.extend([0; 4].into_iter().chain(offset.to_le_bytes()));
        offset += 4 * shape.iter().product::<u64>();
    }
    file.resize(file.len().next_multiple_of(32) + offset as usize, 0);
    vec![file]
}

pub fn run(input: &[u8]) -> bool {
    let file = crate::file_of(input);
    let copy = crate::file_of(&[]);
    let Ok(mut gguf) = GgufContext::from_file(&file) else {
        return false;
    };
    if gguf.set("general.name", "Edited").is_ok() && gguf.write_to_file(&copy).is_ok() {
        assert_eq!(
            GgufContext::from_file(&copy).unwrap().metadata(),
            gguf.metadata()
        );
    }
    ModelInfo::read(&file).is_ok()
        && ModelInfo::fingerprint(file.path()).is_ok()
        && MemoryEstimate::of(&file, &LoadOptions::new())
            .is_ok_and(|found| found.on_gpu(1 << 30).n_layers > 0)
}
