//! The settings of rotary position embeddings (RoPE), from a model's file and the load options.

use inferna_core::{Error, LoadOptions, Result, RopeScaling};
use llama_cpp_sys_2 as sys;
use serde_json::Value;

use crate::Header;

/// As `n_ctx`.
const MAX_LENGTH: f64 = 16_777_216.0;
/// YaRN's own values of `yarn_beta_fast` and `yarn_beta_slow`.
const USUAL_BETAS: [f32; 2] = [32.0, 1.0];

/// What a model's file says about its positions.
#[derive(Debug, Clone, Default)]
pub(crate) struct TrainedRope {
    /// Its context length.
    pub length: usize,
    is_used: bool,
    is_long_rope: bool,
    is_yarn: bool,
    scale: Option<f32>,
    original_length: Option<usize>,
}

impl TrainedRope {
    /// `rotates` tells whether the architecture has RoPE.
    pub fn read(header: &Header, length: usize, rotates: bool) -> Self {
        let scaling = |key| header.property(&format!("rope.scaling.{key}"));
        let kind = scaling("type").and_then(Value::as_str);
        // Granite's files use this key to switch RoPE off.
        let is_off = header.architecture().starts_with("granite")
            && scaling("finetuned") == Some(&false.into());
        let scale = scaling("factor").or(header.property("rope.scale_linear"));
        let scale = scale.and_then(Value::as_f64).map(|scale| scale as f32);
        let original = scaling("original_context_length").and_then(Value::as_u64);
        Self {
            length,
            is_used: rotates && !is_off,
            is_long_rope: header.has_tensor("rope_factors_long.weight"),
            is_yarn: kind == Some("yarn"),
            scale: scale.filter(|&scale| scale > 1.0 && kind != Some("none")),
            original_length: original.map(|length| length as usize),
        }
    }

    /// The longest sequence for its short factors, if it uses LongRoPE.
    pub fn short_length(&self) -> Option<usize> {
        let length = self.original_length.unwrap_or(self.length);
        self.is_long_rope.then_some(length)
    }

    /// The settings that the options ask for, with the context length that they give. An option
    /// that would have no effect is refused, since llama.cpp ignores it.
    pub fn adjusted(&self, options: &LoadOptions) -> Result<(Rope, usize)> {
        let first = |set: &[(&'static str, bool)]| Some(set.iter().find(|(_, is_set)| *is_set)?.0);
        let scale_option = first(&[
            ("rope_scale", options.rope_scale.is_some()),
            ("rope_freq_scale", options.rope_freq_scale.is_some()),
        ]);
        let yarn_option = first(&[
            ("yarn_orig_ctx", options.yarn_orig_ctx.is_some()),
            ("yarn_ext_factor", options.yarn_ext_factor.is_some()),
            ("yarn_attn_factor", options.yarn_attn_factor.is_some()),
            ("yarn_beta_fast", options.yarn_beta_fast.is_some()),
            ("yarn_beta_slow", options.yarn_beta_slow.is_some()),
        ]);
        let kind_option = options.rope_scaling.map(|_| "rope_scaling");
        let scaling_option = kind_option.or(scale_option).or(yarn_option);
        let any_option = scaling_option.or(options.rope_freq_base.map(|_| "rope_freq_base"));

        let given_scale = options
            .rope_scale
            .or(options.rope_freq_scale.map(f32::recip));
        let kind = options.rope_scaling.unwrap_or(match self.is_yarn {
            true => RopeScaling::Yarn,
            false => RopeScaling::Linear,
        });
        let (is_none, is_yarn) = (kind == RopeScaling::None, kind == RopeScaling::Yarn);
        let scale = if is_none {
            Some(1.0)
        } else {
            given_scale.or(self.scale)
        };
        let [fast, slow] = [options.yarn_beta_fast, options.yarn_beta_slow];
        let betas_cross = fast.unwrap_or(USUAL_BETAS[0]) <= slow.unwrap_or(USUAL_BETAS[1]);
        let beta_option = fast
            .map(|_| "yarn_beta_fast")
            .or(slow.map(|_| "yarn_beta_slow"));
        let refusals = [
            (any_option, !self.is_used, "this model does not use RoPE"),
            (
                scaling_option,
                self.is_long_rope,
                "this model scales its own positions, by LongRoPE",
            ),
            (
                scale_option,
                is_none,
                "has no effect while rope_scaling is none",
            ),
            (
                yarn_option,
                !is_yarn,
                "has no effect unless rope_scaling is yarn",
            ),
            (
                scaling_option,
                scale.is_none(),
                "needs rope_scale, since this model has none of its own",
            ),
            (
                beta_option,
                betas_cross,
                "yarn_beta_fast must be above yarn_beta_slow",
            ),
        ];
        for (option, applies, reason) in refusals {
            if let Some(option) = option.filter(|_| applies) {
                return Err(Error::argument(option, reason));
            }
        }

        // A file's length already has its own factor in it. But for YaRN, llama.cpp takes that
        // length as the original where the file names none.
        let unscaled = match self.scale.filter(|_| !self.is_yarn) {
            Some(scale) => (self.length as f32 / scale).round() as usize,
            None => self.length,
        };
        let named = self.original_length.filter(|_| self.scale.is_some());
        let original = options.yarn_orig_ctx.or(named).unwrap_or(unscaled);
        let changes_length = is_none || given_scale.is_some() || options.yarn_orig_ctx.is_some();
        let length = match scale.filter(|_| changes_length) {
            Some(scale) => (original as f64 * f64::from(scale))
                .round()
                .clamp(2.0, MAX_LENGTH) as usize,
            None => self.length,
        };
        let rope = Rope {
            scaling: scaling_option
                .and(scale)
                .map(|scale| (kind, scale, original)),
            base: options.rope_freq_base,
            ext_factor: options.yarn_ext_factor,
            attn_factor: options.yarn_attn_factor,
            betas: [fast, slow],
        };
        Ok((rope, length))
    }
}

/// What replaces a model's own settings. By default, nothing does.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Rope {
    /// The kind, the factor, and the length that is stretched.
    scaling: Option<(RopeScaling, f32, usize)>,
    base: Option<f32>,
    ext_factor: Option<f32>,
    /// llama.cpp overwrites this parameter under YaRN, so it is applied to the finished context.
    pub attn_factor: Option<f32>,
    betas: [Option<f32>; 2],
}

impl Rope {
    /// Changes llama.cpp's defaults.
    pub fn apply(&self, params: &mut sys::llama_context_params) {
        if let Some((kind, scale, original)) = self.scaling {
            params.rope_scaling_type = match kind {
                RopeScaling::Yarn => sys::LLAMA_ROPE_SCALING_TYPE_YARN,
                RopeScaling::Linear => sys::LLAMA_ROPE_SCALING_TYPE_LINEAR,
                _ => sys::LLAMA_ROPE_SCALING_TYPE_NONE,
            };
            params.rope_freq_scale = scale.recip();
            params.yarn_orig_ctx = original as u32;
        }
        for (param, value) in [
            (&mut params.rope_freq_base, self.base),
            (&mut params.yarn_ext_factor, self.ext_factor),
            (&mut params.yarn_beta_fast, self.betas[0]),
            (&mut params.yarn_beta_slow, self.betas[1]),
        ] {
            *param = value.unwrap_or(*param);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trained(length: usize, scale: Option<f32>, original: Option<usize>) -> TrainedRope {
        TrainedRope {
            length,
            is_used: true,
            is_long_rope: false,
            is_yarn: original.is_some(),
            scale,
            original_length: original,
        }
    }

    #[test]
    fn a_factor_replaces_the_models_own_in_its_length() {
        let plain = trained(4096, None, None);
        let linear = trained(32_768, Some(8.0), None);
        let yarn = trained(16_384, Some(4.0), Some(4096));
        for model in [plain, linear, yarn] {
            let length = |options| model.adjusted(&options).unwrap().1;
            let new = LoadOptions::new;
            assert_eq!(model.adjusted(&new()), Ok((Rope::default(), model.length)));
            assert_eq!(length(new().rope_freq_base(1e6)), model.length);
            assert_eq!(length(new().rope_scale(2.0)), 8192);
            assert_eq!(length(new().rope_freq_scale(0.1)), 40_960);
            assert_eq!(length(new().rope_scaling(RopeScaling::None)), 4096);
            let stretched = new().rope_scaling(RopeScaling::Yarn).rope_scale(3.0);
            assert_eq!(length(stretched.yarn_orig_ctx(1000)), 3000);
        }
    }
}
