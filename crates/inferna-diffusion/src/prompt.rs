//! Finds the weights in a prompt, and writes it so that the engine finds just those.
//!
//! The engine takes any `:30)` for a weight or drops it, and aborts on one such as `:.)`.

/// What a pair of round brackets multiplies by, and a square pair divides by.
const EMPHASIS: f32 = 1.1;
const MAX_WEIGHT: f32 = 5.0;

/// The length of the `:1.5` that ends the text in a pair of brackets, and its weight.
fn weight(inside: &str) -> Option<(usize, f32)> {
    let (words, number) = inside.rsplit_once(':')?;
    let digits = number.trim().trim_start_matches(['-', '+']);
    let weight: f32 = number.trim().parse().ok()?;
    // Without a point, it is a time, a score or a ratio.
    let is_ratio =
        words.trim_end().ends_with(|c: char| c.is_ascii_digit()) && !digits.contains('.');
    let is_plain = digits
        .bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'.');
    (is_plain && !is_ratio && !words.trim().is_empty() && weight.abs() <= MAX_WEIGHT)
        .then_some((number.len() + 1, weight))
}

/// Each character of the text that is not markup, with its weight.
fn weigh(prompt: &str) -> Vec<(char, f32)> {
    // Markup is known only once it closes, and is then `None`.
    let mut found: Vec<(Option<char>, f32)> = Vec::new();
    // Each open bracket's byte in the prompt and place in `found`, and whether it holds a colon.
    let mut open: Vec<(usize, usize, bool)> = Vec::new();
    let mut characters = prompt.char_indices().peekable();
    while let Some((at, c)) = characters.next() {
        let escaped = characters.next_if(|&(_, next)| c == '\\' && "()[]\\".contains(next));
        found.push((Some(escaped.map_or(c, |(_, next)| next)), 1.0));
        match (c, open.last_mut()) {
            ('(' | '[', _) => open.push((at, found.len() - 1, false)),
            (':', Some((.., has_colon))) => *has_colon = true,
            (')' | ']', Some(&mut (start, first, has_colon)))
                if prompt[start..].starts_with(if c == ')' { '(' } else { '[' }) =>
            {
                open.pop();
                let inside = &prompt[start + 1..at];
                let (suffix, factor) = match (c, weight(inside)) {
                    (')', Some((bytes, weight))) => {
                        (inside[inside.len() - bytes..].chars().count(), weight)
                    }
                    _ if has_colon || inside.is_empty() => continue,
                    (')', _) => (0, EMPHASIS),
                    _ => (0, EMPHASIS.recip()),
                };
                let end = found.len() - 1 - suffix;
                found[first].0 = None;
                found.truncate(end);
                // Deep nesting must not overflow the engine's numbers.
                found[first..]
                    .iter_mut()
                    .for_each(|(_, weight)| *weight = (*weight * factor).clamp(-100.0, 100.0));
            }
            _ => {}
        }
    }
    found
        .into_iter()
        .filter_map(|(c, weight)| Some((c?, weight)))
        .collect()
}

/// The prompt in the engine's syntax, with no nesting.
pub fn for_engine(prompt: &str) -> String {
    let mut weighed = weigh(prompt);
    // The engine has no escape for these, and takes them as text only outside its brackets.
    weighed
        .iter_mut()
        .filter(|(c, _)| ")\\".contains(*c))
        .for_each(|(_, weight)| *weight = 1.0);
    let mut written = String::new();
    for run in weighed.chunk_by(|a, b| a.1 == b.1) {
        let mut text = String::new();
        for &(c, _) in run {
            // The engine drops `()` and a stray `:1)`, which keep a character from those beside it.
            match c {
                '(' => text += "\\(",
                '[' => text += "\\[",
                ')' => text += "())",
                '\\' => text += "\\:1)",
                _ => text.push(c),
            }
        }
        written += &match run[0].1 {
            1.0 => text,
            // The engine's reader throws on a number too small for a float.
            weight if weight.abs() < 1e-6 => format!("({text}:0)"),
            weight => format!("({text}:{weight})"),
        };
    }
    written
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_what_is_plainly_a_weight_is_one() {
        for (prompt, written) in [
            ("a (red: 1.5) cat, (8k:2)", "a (red:1.5) cat, (8k:2)"),
            ("((a) b:2) [c]", "(a:2.2)( b:2) (c:0.9090909)"),
            ("(in 1920:0.5)", "(in 1920:0.5)"),
            ("a clock (at 10:30)", "a clock \\(at 10:30())"),
            (
                "(1:1) (aged:40) (a:1.2.3) (:2)",
                "\\(1:1()) \\(aged:40()) \\(a:1.2.3()) \\(:2())",
            ),
            ("a smile :) (sad", "a smile :()) \\(sad"),
            ("(a \\(b\\):1.5)", "(a \\(b:1.5)())"),
        ] {
            assert_eq!(for_engine(prompt), written);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_word_is_lost_and_escaped_text_is_all_text(prompt in r"([()\[\]\\:.é \u{a0}]|1|1\.5|:2\)){0,40}") {
            let weighed = weigh(&prompt);
            prop_assert_eq!(weighed.iter().filter(|(c, _)| *c == 'é').count(), prompt.matches('é').count());
            prop_assert!(weighed.iter().all(|(_, weight)| weight.is_finite()));
            let escape = |c| "()[]\\".contains(c).then_some('\\').into_iter().chain([c]);
            let escaped = String::from_iter(prompt.chars().flat_map(escape));
            prop_assert_eq!(weigh(&escaped), Vec::from_iter(prompt.chars().map(|c| (c, 1.0))));
        }
    }
}
