//! Puts diffusers' tensors back as each model's makers had them, which stable-diffusion.cpp expects.
//!
//! `tests/images/pipelines.py` compares the results with diffusers.

use crate::pieces::{Piece, Tensor, Tensors};

/// Replacements of whole words in a name, made in order. A `^` ties one to the name's start.
type Renames = &'static [(&'static str, &'static str)];

/// Tensors that diffusers holds apart, each in the order of its rows. They go under the first name.
const STACKS: [&[&str]; 2] = [
    &["to_q", "to_k", "to_v"],
    &["add_q_proj", "add_k_proj", "add_v_proj"],
];

/// The engine knows the other names, but tells the family by this one.
const SD3: Renames = &[(
    "^transformer_blocks.0.norm1.linear",
    "joint_blocks.0.x_block.adaLN_modulation.1",
)];

const FLUX: Renames = &[
    ("^time_guidance_embed", "time_text_embed"),
    ("^time_text_embed.timestep_embedder", "time_in"),
    ("^time_text_embed.text_embedder", "vector_in"),
    ("^time_text_embed.guidance_embedder", "guidance_in"),
    ("linear_1", "in_layer"),
    ("linear_2", "out_layer"),
    ("^x_embedder", "img_in"),
    ("^context_embedder", "txt_in"),
    ("^norm_out.linear", "final_layer.adaLN_modulation.1"),
    ("norm1.linear", "img_mod.lin"),
    ("norm1_context.linear", "txt_mod.lin"),
    ("norm.linear", "modulation.lin"),
    ("linear", "lin"),
    ("^proj_out", "final_layer.linear"),
    ("^transformer_blocks", "double_blocks"),
    ("^single_transformer_blocks", "single_blocks"),
];
const FLUX_SINGLE_BLOCK: Renames = &[
    ("attn.to_q", "linear1"),
    ("attn.to_qkv_mlp_proj", "linear1"),
    ("proj_out", "linear2"),
    ("attn.to_out", "linear2"),
    ("attn.norm_q.weight", "norm.query_norm.scale"),
    ("attn.norm_k.weight", "norm.key_norm.scale"),
];
const FLUX_DOUBLE_BLOCK: Renames = &[
    ("attn.to_q", "img_attn.qkv"),
    ("attn.add_q_proj", "txt_attn.qkv"),
    ("attn.to_out.0", "img_attn.proj"),
    ("attn.to_add_out", "txt_attn.proj"),
    ("attn.norm_q.weight", "img_attn.norm.query_norm.scale"),
    ("attn.norm_k.weight", "img_attn.norm.key_norm.scale"),
    ("attn.norm_added_q.weight", "txt_attn.norm.query_norm.scale"),
    ("attn.norm_added_k.weight", "txt_attn.norm.key_norm.scale"),
    ("ff", "img_mlp"),
    ("ff_context", "txt_mlp"),
    ("net.0.proj", "0"),
    ("linear_in", "0"),
    ("net.2", "2"),
    ("linear_out", "2"),
];

const WAN: Renames = &[
    ("^condition_embedder.image_embedder", "img_emb"),
    ("^img_emb.pos_embed", "img_emb.emb_pos"),
    ("^img_emb.norm1", "img_emb.proj.0"),
    ("^img_emb.ff.net.0.proj", "img_emb.proj.1"),
    ("^img_emb.ff.net.2", "img_emb.proj.3"),
    ("^img_emb.norm2", "img_emb.proj.4"),
    ("^condition_embedder.time_embedder", "time_embedding"),
    ("^condition_embedder.text_embedder", "text_embedding"),
    ("^condition_embedder.time_proj", "time_projection.1"),
    ("linear_1", "0"),
    ("linear_2", "2"),
    ("^scale_shift_table", "head.modulation"),
    ("scale_shift_table", "modulation"),
    ("^proj_out", "head.head"),
    ("attn1", "self_attn"),
    ("attn2", "cross_attn"),
    ("to_q", "q"),
    ("to_k", "k"),
    ("to_v", "v"),
    ("to_out.0", "o"),
    ("add_k_proj", "k_img"),
    ("add_v_proj", "v_img"),
    ("norm_added_k", "norm_k_img"),
    ("net.0.proj", "0"),
    ("net.2", "2"),
    ("norm2", "norm3"),
];

const WAN_AUTOENCODER: Renames = &[
    ("norm1", "residual.0"),
    ("conv1", "residual.2"),
    ("norm2", "residual.3"),
    ("conv2", "residual.6"),
    ("conv_shortcut", "shortcut"),
    ("^quant_conv", "conv1"),
    ("^post_quant_conv", "conv2"),
    ("conv_in", "conv1"),
    ("norm_out", "head.0"),
    ("conv_out", "head.2"),
    ("mid_block.resnets.0", "middle.0"),
    ("mid_block.attentions.0", "middle.1"),
    ("mid_block.resnets.1", "middle.2"),
    ("down_blocks", "downsamples"),
    ("downsampler", "resnets.2"),
    ("up_blocks", "upsamples"),
    ("upsampler", "resnets.3"),
    ("upsamplers.0", "resnets.3"),
];

const CONTROL_NET: Renames = &[
    ("^time_embedding.linear_1", "time_embed.0"),
    ("^time_embedding.linear_2", "time_embed.2"),
    ("^add_embedding.linear_1", "label_emb.0.0"),
    ("^add_embedding.linear_2", "label_emb.0.2"),
    ("^conv_in", "input_blocks.0.0"),
    ("^controlnet_cond_embedding.conv_in", "input_hint_block.0"),
    ("^controlnet_cond_embedding.conv_out", "input_hint_block.14"),
    ("^controlnet_mid_block", "middle_block_out.0"),
    ("^mid_block.resnets.0", "middle_block.0"),
    ("^mid_block.attentions.0", "middle_block.1"),
    ("^mid_block.resnets.1", "middle_block.2"),
];
const RESNET: Renames = &[
    ("norm1", "in_layers.0"),
    ("conv1", "in_layers.2"),
    ("norm2", "out_layers.0"),
    ("conv2", "out_layers.3"),
    ("time_emb_proj", "emb_layers.1"),
    ("conv_shortcut", "skip_connection"),
];

/// Changes the tensors of whichever model this is. Those of any other stay as they are.
pub(crate) fn adapt(tensors: &mut Tensors) -> Result<(), String> {
    let has = |name: &str| tensors.contains_key(name);
    if has("pos_embed.proj.weight") {
        stack(tensors, &STACKS)?;
        // The last block's text stream has a scale and a shift, and the others have six such rows.
        let is_last = |block: &&str| !tensors.contains_key(&format!("{block}attn.to_add_out.bias"));
        let mut blocks = tensors
            .keys()
            .filter_map(|name| name.strip_suffix("norm1_context.linear.bias"));
        let last = blocks.find(is_last).unwrap_or_default();
        swap_halves(tensors, &format!("{last}norm1_context.linear."));
        swap_halves(tensors, "norm_out.linear.");
        rename(tensors, |name| replace(name, SD3));
    } else if has("single_transformer_blocks.0.attn.norm_q.weight") {
        stack(tensors, &STACKS)?;
        stack(tensors, &[&["attn.to_q", "proj_mlp"]])?;
        swap_halves(tensors, "norm_out.linear.");
        rename(tensors, |name| match replace(name, FLUX) {
            name if name.starts_with("single_blocks") => replace(&name, FLUX_SINGLE_BLOCK),
            name => replace(&name, FLUX_DOUBLE_BLOCK),
        });
    } else if has("controlnet_cond_embedding.conv_in.weight") {
        rename(tensors, control_net);
    } else if has("all_x_embedder.2-1.weight") {
        stack(tensors, &STACKS)?;
    } else if has("condition_embedder.time_proj.weight") {
        rename(tensors, |name| replace(name, WAN));
    } else if has("decoder.norm_out.gamma") {
        let is_nested = has("decoder.up_blocks.0.upsampler.time_conv.weight");
        rename(tensors, |name| wan_autoencoder(name, is_nested));
    } else if has("embed_tokens.weight") {
        rename(tensors, |name| format!("model.{name}"));
    } else if has("embeddings.class_embedding") {
        rename(tensors, |name| format!("vision_model.{name}"));
    } else if has("embeddings.token_embedding.weight") {
        rename(tensors, |name| format!("text_model.{name}"));
    }
    // SD 2 reads the 23rd of its text encoder's 24 layers, so diffusers drops the last.
    if !tensors.contains_key("text_model.encoder.layers.23.mlp.fc1.weight") {
        add_idle_layer(tensors, "text_model", 23);
    }
    // Wan reads the 31st of its image encoder's 32 layers, but the engine runs them all.
    add_idle_layer(tensors, "vision_model", 31);
    Ok(())
}

/// The original numbers a ControlNet's blocks straight through, with three to a stage.
fn control_net(name: &str) -> String {
    let name = replace(
        name,
        if name.contains(".resnets.") {
            RESNET
        } else {
            &[]
        },
    );
    let name = replace(&name, CONTROL_NET);
    let parts = Vec::from_iter(name.split('.'));
    let number = |text: &str| text.parse::<u8>().map_or(u32::from(u16::MAX), u32::from);
    let (start, rest) = match parts[..] {
        [
            "down_blocks",
            stage,
            "downsamplers",
            "0",
            "conv",
            ref rest @ ..,
        ] => (format!("input_blocks.{}.0.op", 3 * number(stage) + 3), rest),
        ["down_blocks", stage, list, block, ref rest @ ..] => {
            let place = 3 * number(stage) + number(block) + 1;
            (
                format!("input_blocks.{place}.{}", u8::from(list == "attentions")),
                rest,
            )
        }
        ["controlnet_down_blocks", place, ref rest @ ..] => (format!("zero_convs.{place}.0"), rest),
        ["controlnet_cond_embedding", "blocks", block, ref rest @ ..] => {
            (format!("input_hint_block.{}", 2 * number(block) + 2), rest)
        }
        _ => return name,
    };
    format!("{start}.{}", rest.join("."))
}

/// Wan 2.2 keeps each stage's four blocks together, and 2.1 numbers them straight through.
fn wan_autoencoder(name: &str, is_nested: bool) -> String {
    let name = replace(name, WAN_AUTOENCODER);
    let [half, list, stage, "resnets", block, rest] = name.splitn(6, '.').collect::<Vec<_>>()[..]
    else {
        return name;
    };
    match (stage.parse::<u8>(), block.parse::<u8>()) {
        (Ok(stage), Ok(block)) if !is_nested => {
            format!(
                "{half}.{list}.{}.{rest}",
                4 * u32::from(stage) + u32::from(block)
            )
        }
        _ => format!("{half}.{list}.{stage}.{list}.{block}.{rest}"),
    }
}

/// Puts a layer of zeros, which passes its input on, after layer `number - 1` of a CLIP model.
fn add_idle_layer(tensors: &mut Tensors, model: &str, number: u32) {
    let layer = |number| format!("{model}.encoder.layers.{number}.");
    let added = Vec::from_iter(tensors.iter().filter_map(|(name, like)| {
        let name = layer(number) + name.strip_prefix(&layer(number - 1))?;
        Some((name, Tensor::zeros(like.dtype, like.shape.clone())))
    }));
    tensors.extend(added);
}

fn replace(name: &str, renames: Renames) -> String {
    let mut name = format!(".{name}.");
    for (from, to) in renames {
        let words = format!(".{}.", from.trim_start_matches('^'));
        if name.starts_with(&words) || !from.starts_with('^') {
            name = name.replacen(&words, &format!(".{to}."), 1);
        }
    }
    name.trim_matches('.').into()
}

fn rename(tensors: &mut Tensors, new: impl Fn(&str) -> String) {
    let old = std::mem::take(tensors).into_iter();
    tensors.extend(old.map(|(name, tensor)| (new(&name), tensor)));
}

/// Appends each later member of a group to the first.
fn stack(tensors: &mut Tensors, groups: &[&[&str]]) -> Result<(), String> {
    for group in groups {
        for member in &group[1..] {
            let member = format!(".{member}.");
            let first = format!(".{}.", group[0]);
            let found = Vec::from_iter(tensors.extract_if(.., |name, _| name.contains(&member)));
            for (name, rows) in found {
                let whole = tensors
                    .get_mut(&name.replacen(&member, &first, 1))
                    .filter(|whole| whole.dtype == rows.dtype && !rows.shape.is_empty())
                    .filter(|whole| whole.shape.get(1..) == rows.shape.get(1..))
                    .ok_or_else(|| format!("has {name}, which fits no tensor beside it"))?;
                whole.shape[0] += rows.shape[0];
                whole.pieces.extend(rows.pieces);
            }
        }
    }
    Ok(())
}

/// diffusers has a layer's scale before its shift.
fn swap_halves(tensors: &mut Tensors, layer: &str) {
    for (_, tensor) in tensors
        .iter_mut()
        .filter(|(name, _)| name.starts_with(layer))
    {
        let Piece { shard, bytes } = tensor.pieces[0].clone();
        let middle = bytes.start.midpoint(bytes.end);
        tensor.pieces = [middle..bytes.end, bytes.start..middle]
            .map(|bytes| Piece { shard, bytes })
            .into();
    }
}
