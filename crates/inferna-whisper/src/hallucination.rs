//! Tells the text that Whisper invents for music, laughter and noise from what was said.
//!
//! Whisper would describe such a sound, as `[Music]`. That is banned, so it writes what subtitles
//! most often have instead. How much it wanted the description is the best sign.

/// What it writes most often, whole.
const STOCK_PHRASES: [&str; 16] = [
    "you",
    "bye",
    "thank you",
    "thank you very much",
    "thanks for watching",
    "thank you for watching",
    "see ya",
    "music",
    "merci",
    "gracias",
    "grazie",
    "vielen dank",
    "obrigado",
    "спасибо",
    "谢谢",
    "감사합니다",
];
/// Parts of the credits and notes in the subtitles which it was trained on.
const CREDITS: [&str; 18] = [
    "amara org",
    "subtitles by",
    "subscribe to",
    "soustitres",
    "soustitrage",
    "subtítulos",
    "suscríbete",
    "sottotitoli",
    "untertitel",
    "субтитр",
    "продолжение следует",
    "музыка",
    "字幕",
    "謝謝觀看",
    "谢谢观看",
    "按讚",
    "ご視聴",
    "시청해",
];

/// What the model thought of a segment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Evidence {
    /// The probability that its window has no speech.
    pub no_speech: f32,
    /// The probability of a description in place of its first token.
    pub annotation: f32,
    pub first_logprob: f32,
    pub avg_logprob: f32,
}

/// Speech that follows music is also wanted as a description, so that sign is never enough alone.
pub(crate) fn is_likely(text: &str, evidence: Evidence) -> bool {
    let Evidence {
        no_speech,
        annotation,
        first_logprob,
        avg_logprob,
    } = evidence;
    // Modifier letters are what it draws faces with.
    let is_letter = |c: char| c.is_alphanumeric() && !('\u{2B0}'..='\u{2FF}').contains(&c);
    let lower = text.to_lowercase().replace('-', "");
    let words = Vec::from_iter(
        lower
            .split(|c| !is_letter(c))
            .filter(|word| !word.is_empty()),
    )
    .join(" ");
    let is_forced = first_logprob < -1.3;
    let hears_none = no_speech > 0.2;
    words.is_empty()
        || (is_forced
            && hears_none
            && annotation > 0.25
            && annotation + no_speech > 0.9
            && avg_logprob < -0.55)
        || (is_forced && annotation + no_speech > 0.5 && STOCK_PHRASES.contains(&&*words))
        || ((no_speech > 0.6 || (is_forced && hears_none))
            && CREDITS.iter().any(|credit| words.contains(credit)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_said_is_kept_even_after_music() {
        for (text, [no_speech, annotation, first_logprob, avg_logprob], is_invented) in [
            ("Thank you.", [0.38, 0.86, -3.0, -1.26], true),
            ("Ha ha", [0.32, 0.71, -2.0, -1.19], true),
            ("See ya!", [0.41, 0.16, -2.4, -1.3], true),
            ("ʻ‿ʻ", [0.31, 0.13, -2.3, -1.39], true),
            ("Собираетесь на субтитры.", [0.61, 0.03, -3.5, -1.9], true),
            ("Thank you.", [0.11, 0.0, -0.1, -0.29], false),
            ("Subscribe to our news.", [0.3, 0.7, -0.6, -0.25], false),
            ("Ask not.", [0.11, 0.74, -3.0, -1.47], false),
            ("Semi-Colin", [0.3, 0.22, -2.0, -0.92], false),
        ] {
            let evidence = Evidence {
                no_speech,
                annotation,
                first_logprob,
                avg_logprob,
            };
            assert_eq!(
                is_likely(text, evidence),
                is_invented,
                "{text} {evidence:?}"
            );
        }
    }
}
