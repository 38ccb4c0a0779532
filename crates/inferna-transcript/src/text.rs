//! How scripts separate their words, clauses and sentences.

/// Whether a character is of a script that puts no spaces between words.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{E00}'..='\u{109F}' | '\u{1780}'..='\u{17FF}' | '\u{3000}'..='\u{9FFF}' | '\u{FF00}'..='\u{FFEF}' | '\u{20000}'..='\u{3FFFF}')
}

/// What goes between this text and the segment after it.
pub fn separator(text: &str) -> &'static str {
    match text.ends_with(|c| !is_unspaced(c)) {
        true => " ",
        false => "",
    }
}

/// How strongly a text's punctuation separates it from what follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ending {
    Word,
    Clause,
    Sentence,
}

const TITLES: [&str; 12] = [
    "Mr", "Mrs", "Ms", "Dr", "Prof", "St", "Sr", "Sra", "Dra", "Mme", "Nr", "vs",
];

pub(crate) fn ending(text: &str) -> Ending {
    let bare = text.trim_end_matches(|c: char| c.is_whitespace() || "\"')]»”’」』）".contains(c));
    let last = bare.rsplit(' ').next().unwrap_or_default();
    let is_abbreviation = last.strip_suffix('.').is_some_and(|word| {
        let letter = word.rsplit('.').next().unwrap_or_default();
        let is_initial = letter.len() == 1 && letter.starts_with(|c: char| c.is_ascii_alphabetic());
        TITLES.contains(&word) || (is_initial && word != "I")
    });
    match bare.chars().next_back() {
        _ if is_abbreviation => Ending::Word,
        Some(c) if ".!?…。！？؟।۔።".contains(c) => Ending::Sentence,
        Some(c) if ",;:—–，、；：،؛".contains(c) => Ending::Clause,
        _ => Ending::Word,
    }
}
