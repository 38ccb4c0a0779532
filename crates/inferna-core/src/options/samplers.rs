//! The image engine's samplers, schedules and upscalers, with what other programs call them.

/// Our name, AUTOMATIC1111's, and any others. Letter case and punctuation do not count.
type Row = (&'static str, &'static str, &'static [&'static str]);

const SAMPLERS: [Row; 18] = [
    ("euler", "Euler", &[]),
    ("euler_a", "Euler a", &[]),
    ("heun", "Heun", &[]),
    ("dpm2", "DPM2", &[]),
    ("dpm++2s_a", "DPM++ 2S a", &[]),
    ("dpm++2m", "DPM++ 2M", &[]),
    ("dpm++2mv2", "DPM++ 2M v2", &[]),
    ("ipndm", "iPNDM", &[]),
    ("ipndm_v", "iPNDM V", &[]),
    ("lcm", "LCM", &[]),
    ("ddim_trailing", "DDIM", &[]),
    ("tcd", "TCD", &[]),
    ("res_multistep", "Res Multistep", &[]),
    ("res_2s", "Res 2s", &[]),
    ("er_sde", "ER SDE", &[]),
    ("euler_cfg_pp", "Euler CFG++", &[]),
    ("euler_a_cfg_pp", "Euler a CFG++", &[]),
    ("euler_ge", "Euler GE", &["gradient_estimation"]),
];
const SCHEDULES: [Row; 12] = [
    ("discrete", "Uniform", &["normal"]),
    ("karras", "Karras", &[]),
    ("exponential", "Exponential", &[]),
    ("ays", "Align Your Steps", &[]),
    ("gits", "GITS", &[]),
    ("sgm_uniform", "SGM Uniform", &[]),
    ("simple", "Simple", &[]),
    ("smoothstep", "Smoothstep", &[]),
    ("kl_optimal", "KL Optimal", &[]),
    ("lcm", "LCM", &[]),
    ("bong_tangent", "Bong Tangent", &[]),
    ("ltx2", "LTX2", &[]),
];
const UPSCALERS: [Row; 8] = [
    ("latent", "Latent", &[]),
    ("latent_nearest", "Latent (nearest)", &[]),
    ("latent_nearest_exact", "Latent (nearest-exact)", &[]),
    ("latent_antialiased", "Latent (antialiased)", &[]),
    ("latent_bicubic", "Latent (bicubic)", &[]),
    (
        "latent_bicubic_antialiased",
        "Latent (bicubic antialiased)",
        &[],
    ),
    // With `None`, AUTOMATIC1111 still enlarges, by Lanczos.
    ("lanczos", "Lanczos", &["none"]),
    ("nearest", "Nearest", &[]),
];
const GENERATORS: [Row; 3] = [
    ("cuda", "NV", &["gpu"]),
    ("cpu", "CPU", &[]),
    ("std_default", "std_default", &[]),
];

const fn ours<const N: usize>(rows: &[Row; N]) -> [&'static str; N] {
    let mut names = [""; N];
    let mut index = 0;
    while index < N {
        names[index] = rows[index].0;
        index += 1;
    }
    names
}

/// The engine's sampling methods.
pub const SAMPLE_METHODS: &[&str] = &ours(&SAMPLERS);
/// The engine's noise schedules.
pub const SCHEDULERS: &[&str] = &ours(&SCHEDULES);

/// A set of names, in the engine's order.
#[derive(Debug, Clone, Copy)]
pub struct Names(&'static [Row]);

/// ComfyUI's `dpmpp_2s_ancestral` and k-diffusion's `k_dpmpp_2s_a` have the key of `DPM++ 2S a`.
fn key(name: &str) -> String {
    let name = name.trim().to_lowercase();
    let mut key = name.strip_prefix("k_").unwrap_or(&name).replace("++", "pp");
    key.retain(|c| !" _-()".contains(c));
    key.replace("ancestral", "a")
}

#[allow(missing_docs)]
impl Names {
    pub const SAMPLERS: Self = Self(&SAMPLERS);
    pub const SCHEDULES: Self = Self(&SCHEDULES);
    pub const UPSCALERS: Self = Self(&UPSCALERS);
    pub const GENERATORS: Self = Self(&GENERATORS);

    /// Each of our names, with AUTOMATIC1111's.
    pub fn all(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.0.iter().map(|row| (row.0, row.1))
    }

    fn row(self, name: &str) -> Option<&'static Row> {
        let wanted = key(name);
        self.0.iter().find(|(ours, title, others)| {
            [ours, title]
                .into_iter()
                .chain(*others)
                .any(|known| key(known) == wanted)
        })
    }

    /// Our name for this, in any program's spelling.
    pub fn find(self, name: &str) -> Option<&'static str> {
        self.row(name).map(|row| row.0)
    }

    /// AUTOMATIC1111's name for this.
    pub fn title(self, name: &str) -> Option<&'static str> {
        self.row(name).map(|row| row.1)
    }

    /// A sampler, and the schedule that its name includes, as `DPM++ 2M Karras` does.
    pub fn sampler(name: &str) -> Option<(&'static str, Option<&'static str>)> {
        let with_schedule = |(schedule, ending): (&'static str, &str)| {
            let sampler = Self::SAMPLERS.find(key(name).strip_suffix(ending)?)?;
            Some((sampler, Some(schedule)))
        };
        let endings = [
            ("karras", "karras"),
            ("karras", "ka"),
            ("exponential", "exponential"),
        ];
        let plain = Self::SAMPLERS.find(name).map(|sampler| (sampler, None));
        plain.or_else(|| endings.into_iter().find_map(with_schedule))
    }

    /// Whether this schedule stands for the one that suits the sampler.
    pub fn is_automatic(schedule: &str) -> bool {
        key(schedule) == "automatic"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_programs_names_are_known() {
        for (name, sampler, schedule) in [
            ("Euler a", "euler_a", None),
            ("euler_ancestral", "euler_a", None),
            ("k_euler_a", "euler_a", None),
            ("dpm_2", "dpm2", None),
            ("dpmpp_2s_ancestral", "dpm++2s_a", None),
            ("euler_ancestral_cfg_pp", "euler_a_cfg_pp", None),
            (" DPM++ 2M Karras", "dpm++2m", Some("karras")),
            ("k_dpmpp_2s_a_ka", "dpm++2s_a", Some("karras")),
        ] {
            assert_eq!(Names::sampler(name), Some((sampler, schedule)), "{name}");
        }
        for name in [
            "DPM++ 2M SDE",
            "DPM2 a",
            "dpm_2_ancestral",
            "Karras",
            "UniPC",
            "",
        ] {
            assert_eq!(Names::sampler(name), None, "{name}");
        }
    }

    #[test]
    fn no_two_share_a_spelling() {
        for names in [
            Names::SAMPLERS,
            Names::SCHEDULES,
            Names::UPSCALERS,
            Names::GENERATORS,
        ] {
            for (ours, title) in names.all() {
                assert_eq!(
                    (names.find(ours), names.find(title)),
                    (Some(ours), Some(ours))
                );
            }
        }
    }
}
