//! The names of Piper voices, which the Python package runs.

/// A name that stands for a Piper voice.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PiperName {
    /// A local `.onnx` file.
    File,
    /// A voice such as `en_US-ljspeech-medium`, with its file in Piper's repository on the hub.
    Published(String),
}

impl PiperName {
    /// `None` for the name of any other model.
    pub fn parse(name: &str) -> Option<Self> {
        if name.to_lowercase().ends_with(".onnx") {
            return Some(Self::File);
        }
        let [
            locale,
            speaker,
            quality @ ("x_low" | "low" | "medium" | "high"),
        ] = name.split('-').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (language, region) = locale.split_once('_')?;
        let is_locale = (2..=3).contains(&language.len())
            && language.bytes().all(|byte| byte.is_ascii_lowercase())
            && region.len() == 2
            && region.bytes().all(|byte| byte.is_ascii_uppercase());
        let is_speaker =
            !speaker.is_empty() && speaker.chars().all(|c| c.is_alphanumeric() || c == '_');
        (is_locale && is_speaker).then(|| {
            Self::Published(format!(
                "{language}/{locale}/{speaker}/{quality}/{name}.onnx"
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_voice_is_taken_for_one() {
        let file = "pt/pt_PT/tugão/x_low/pt_PT-tugão-x_low.onnx";
        assert_eq!(
            PiperName::parse("pt_PT-tugão-x_low"),
            Some(PiperName::Published(file.into()))
        );
        assert_eq!(PiperName::parse("voices/mine.ONNX"), Some(PiperName::File));
        for other in [
            "my_org-whisper-medium",
            "a/en_US-b-low",
            "en_US-../b-low",
            "en_US-amy",
        ] {
            assert_eq!(PiperName::parse(other), None, "{other}");
        }
    }
}
