//! Rotary position embeddings, and the ways to stretch them.

use std::f64::consts::TAU;

use inferna_core::Result;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::config::{Config, MAX_DIMENSION};
use crate::description::Description;
use crate::tensors::computed;

#[derive(Debug, Deserialize)]
#[serde(tag = "rope_type", rename_all = "lowercase")]
pub(crate) enum Scaling {
    Default,
    Linear {
        factor: f32,
    },
    Yarn {
        factor: f32,
        original_max_position_embeddings: Option<u32>,
    },
    Llama3 {
        factor: f64,
        low_freq_factor: f64,
        high_freq_factor: f64,
        original_max_position_embeddings: f64,
    },
    #[serde(alias = "su")]
    LongRope {
        short_factor: Vec<f32>,
        long_factor: Vec<f32>,
        factor: Option<f32>,
        attention_factor: Option<f32>,
        original_max_position_embeddings: Option<u32>,
    },
    /// Turns only the fastest frequencies of a whole head.
    Proportional,
}

pub(crate) struct Rope {
    pub base: f64,
    /// The share of each head that turns.
    pub share: f64,
    pub scaling: Scaling,
}

impl Rope {
    /// For an architecture with one kind of attention, whose graph can apply these `scalings`.
    pub fn read(config: &Config<'_>, scalings: &[&str]) -> Result<Self> {
        // transformers 5 moved `rope_theta` and `rope_scaling` into `rope_parameters`.
        let parts = [
            &config.json["rope_parameters"],
            &config.json["rope_scaling"],
        ];
        Self::of(config, parts, "rope_theta", scalings)
    }

    /// For the layers of one type, whose base is under `base_key` in older files.
    pub fn of_layers(
        config: &Config<'_>,
        layer_type: &str,
        base_key: &str,
        scalings: &[&str],
    ) -> Result<Self> {
        let older = (layer_type == "full_attention").then(|| &config.json["rope_scaling"]);
        let own = &config.json["rope_parameters"][layer_type];
        Self::of(
            config,
            [own, older.unwrap_or(&Value::Null)],
            base_key,
            scalings,
        )
    }

    fn of(
        config: &Config<'_>,
        parts: [&Value; 2],
        base_key: &str,
        scalings: &[&str],
    ) -> Result<Self> {
        let mut settings = Map::new();
        for mut part in parts.into_iter().filter_map(Value::as_object).cloned() {
            if let Some(kind) = part.remove("type") {
                part.entry("rope_type").or_insert(kind);
            }
            settings.extend(part);
        }
        settings.entry("rope_type").or_insert("default".into());
        let settings = Value::Object(settings);
        let kind = settings["rope_type"].as_str().unwrap_or_default();
        let folder = config.folder;
        if kind != "default" && !scalings.contains(&kind) {
            return Err(folder.unsupported(format!("its RoPE scaling is {kind}")));
        }
        let differs = |key: &str, usual: f64| settings[key].as_f64().is_some_and(|x| x != usual);
        let tuned = match kind {
            "yarn" => {
                differs("beta_fast", 32.0)
                    || differs("beta_slow", 1.0)
                    || settings["truncate"] == false
                    || !(settings["attention_factor"].is_null() && settings["mscale"].is_null())
            }
            "proportional" => differs("factor", 1.0),
            _ => false,
        };
        if tuned {
            return Err(folder.unsupported(format!("it tunes its {kind} RoPE scaling")));
        }
        let number =
            |key: &str, older: &str| settings[key].as_f64().or(config.json[older].as_f64());
        let base = number("rope_theta", base_key).unwrap_or(10_000.0);
        let share = number("partial_rotary_factor", "partial_rotary_factor").unwrap_or(1.0);
        match Scaling::deserialize(&settings) {
            Ok(scaling) if base > 0.0 && share > 0.0 && share <= 1.0 => Ok(Self {
                base,
                share,
                scaling,
            }),
            Ok(_) => Err(folder.damaged("its RoPE settings are impossible")),
            Err(error) => Err(folder.damaged(format!("its RoPE scaling has {error}"))),
        }
    }

    /// Adds the settings and tensors for heads of this size, and returns how many of a head's
    /// dimensions ggml turns.
    pub fn describe(
        self,
        config: &Config<'_>,
        model: &mut Description,
        head: usize,
    ) -> Result<usize> {
        let mut turned = (head as f64 * self.share) as usize;
        config.check(
            "partial_rotary_factor",
            turned > 0 && turned.is_multiple_of(2),
        )?;
        let trained = config.size("max_position_embeddings")?;
        let pairs = turned / 2;
        match self.scaling {
            Scaling::Default => {}
            Scaling::Linear { factor } => {
                model.set("rope.scaling.type", "linear");
                model.set("rope.scaling.factor", factor);
            }
            Scaling::Yarn {
                factor,
                original_max_position_embeddings: original,
            } => {
                let original = original.unwrap_or(trained as u32);
                let stretched = (original as f32 * factor) as usize;
                model.size("context_length", stretched.clamp(trained, MAX_DIMENSION));
                model.set("rope.scaling.type", "yarn");
                model.set("rope.scaling.factor", factor);
                model.set("rope.scaling.original_context_length", original);
            }
            // Each frequency is slowed by its own divisor: not at all for short wavelengths, by
            // `factor` for long ones, and by a blend between them.
            Scaling::Llama3 {
                factor,
                low_freq_factor: low,
                high_freq_factor: high,
                original_max_position_embeddings: window,
            } => {
                let divisor = |pair| {
                    let turns = window / (TAU * self.base.powf(pair as f64 / pairs as f64));
                    let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                    ((1.0 - kept) / factor + kept).recip() as f32
                };
                model.add([computed("rope_freqs", (0..pairs).map(divisor).collect())]);
            }
            Scaling::LongRope {
                short_factor,
                long_factor,
                factor,
                attention_factor,
                original_max_position_embeddings: original,
            } => {
                config.check(
                    "rope_scaling",
                    [short_factor.len(), long_factor.len()] == [pairs; 2],
                )?;
                let original = original.map_or(trained, |length| length as usize);
                let original = config.size_or("original_max_position_embeddings", original)?;
                let factor = factor.unwrap_or(trained as f32 / original as f32).max(1.0);
                let usual = (1.0 + factor.ln() / (original as f32).ln()).sqrt();
                model.size("rope.scaling.original_context_length", original);
                model.set(
                    "rope.scaling.attn_factor",
                    attention_factor.unwrap_or(usual),
                );
                model.add([
                    computed("rope_factors_long", long_factor),
                    computed("rope_factors_short", short_factor),
                ]);
            }
            // ggml would pair other dimensions in part of a head. So it turns them all, and a huge
            // divisor holds the rest still.
            Scaling::Proportional => {
                let divisor = |pair| if pair < pairs { 1.0 } else { 1e30 };
                model.add([computed("rope_freqs", (0..head / 2).map(divisor).collect())]);
                turned = head;
            }
        }
        model.size("rope.dimension_count", turned);
        model.set("rope.freq_base", self.base as f32);
        Ok(turned)
    }
}
