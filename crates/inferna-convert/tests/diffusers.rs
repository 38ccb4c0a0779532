//! What a diffusers component becomes, on tensors of a few bytes.

use std::collections::BTreeMap;
use std::fs;

use inferna_convert::Component;
use inferna_core::Result;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

type Shard<'a> = &'a [(&'a str, &'a str)];

/// Each tensor's bytes as text, or `None` if the file can be used as it is.
fn adapted(shards: &[Shard<'_>]) -> Result<Option<BTreeMap<String, String>>> {
    let folder = tempfile::tempdir().unwrap();
    let mut paths = Vec::new();
    for (index, shard) in shards.iter().enumerate() {
        let views = shard.iter().map(|(name, text)| {
            let view = TensorView::new(Dtype::U8, vec![text.len()], text.as_bytes());
            (name, view.unwrap())
        });
        paths.push(folder.path().join(format!("{index}.safetensors")));
        fs::write(&paths[index], safetensors::serialize(views, None).unwrap()).unwrap();
    }
    let component = Component::open(&paths)?;
    if component.is_ready() {
        return Ok(None);
    }
    let output = folder.path().join("whole");
    component.write(&output, &mut |_| Ok(()))?;
    let bytes = fs::read(output).unwrap();
    let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    let text =
        |(name, view): (_, TensorView<'_>)| (name, String::from_utf8(view.data().into()).unwrap());
    Ok(Some(tensors.into_iter().map(text).collect()))
}

#[track_caller]
fn check(shards: &[Shard<'_>], expected: Shard<'_>) {
    let expected = expected
        .iter()
        .map(|(name, text)| (name.to_string(), text.to_string()));
    assert_eq!(adapted(shards).unwrap(), Some(expected.collect()));
}

#[test]
fn a_unet_is_only_joined() {
    let q = ("mid_block.to_q.weight", "q");
    let k = ("mid_block.to_k.weight", "k");
    assert_eq!(adapted(&[&[q, k]]).unwrap(), None);
    check(&[&[q], &[k]], &[q, k]);
}

#[test]
fn flux_is_stacked_across_shards() {
    check(
        &[
            &[
                ("single_transformer_blocks.0.attn.norm_q.weight", "n"),
                ("single_transformer_blocks.0.attn.to_v.bias", "v"),
                ("single_transformer_blocks.0.proj_mlp.bias", "mlp"),
                ("norm_out.linear.bias", "scaleshift"),
            ],
            &[
                ("single_transformer_blocks.0.attn.to_q.bias", "q"),
                ("single_transformer_blocks.0.attn.to_k.bias", "k"),
                ("single_transformer_blocks.0.proj_out.bias", "2"),
                ("proj_out.bias", "out"),
            ],
        ],
        &[
            ("single_blocks.0.norm.query_norm.scale", "n"),
            ("single_blocks.0.linear1.bias", "qkvmlp"),
            ("single_blocks.0.linear2.bias", "2"),
            ("final_layer.adaLN_modulation.1.bias", "shiftscale"),
            ("final_layer.linear.bias", "out"),
        ],
    );
}

#[test]
fn only_the_last_text_block_of_sd3_is_swapped() {
    let same = [
        ("pos_embed.proj.weight", "p"),
        ("transformer_blocks.9.norm1_context.linear.bias", "ab"),
        ("transformer_blocks.9.attn.to_add_out.bias", "o"),
    ];
    let last = "transformer_blocks.10.norm1_context.linear.bias";
    check(
        &[&same, &[(last, "ab")]],
        &[&same[..], &[(last, "ba")]].concat(),
    );
}

#[test]
fn the_text_encoder_of_sd2_gains_a_layer() {
    check(
        &[&[
            ("embeddings.token_embedding.weight", "e"),
            ("encoder.layers.22.mlp.fc1.weight", "ab"),
        ]],
        &[
            ("text_model.embeddings.token_embedding.weight", "e"),
            ("text_model.encoder.layers.22.mlp.fc1.weight", "ab"),
            ("text_model.encoder.layers.23.mlp.fc1.weight", "\0\0"),
        ],
    );
}

#[test]
fn the_last_layer_of_a_picture_encoder_is_emptied() {
    let [before, last] = [30, 31].map(|n| format!("vision_model.encoder.layers.{n}.mlp.fc2.bias"));
    check(
        &[&[(&before, "ab"), (&last, "cd")]],
        &[(&before, "ab"), (&last, "\0\0")],
    );
}

#[test]
fn a_tensor_without_its_fellows_is_named() {
    let shard = [("all_x_embedder.2-1.weight", "x"), ("a.to_k.weight", "k")];
    let error = adapted(&[&shard]).unwrap_err().to_string();
    assert!(error.contains("0.safetensors has a.to_k.weight"), "{error}");
}
