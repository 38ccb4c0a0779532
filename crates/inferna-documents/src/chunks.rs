//! Divides a text at its headings, then its paragraphs and sentences.

use std::ops::Range;

use inferna_core::{Error, Result};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use text_splitter::{ChunkConfig, ChunkSizer, MarkdownSplitter, TextSplitter};

/// WordPiece takes any long word for one token, so a chunk's bytes are limited too.
const MOST_BYTES_PER_TOKEN: usize = 16;
const MAX_HEADING_CHARS: usize = 200;

struct Sizer<'a> {
    count: &'a dyn Fn(&str) -> usize,
    size: usize,
}

impl ChunkSizer for Sizer<'_> {
    fn size(&self, text: &str) -> usize {
        match text.len().div_ceil(MOST_BYTES_PER_TOKEN) {
            least if least > self.size => least,
            least => least.max((self.count)(text)),
        }
    }
}

/// Chunks of at most `size` tokens by `count`, each with the heading that it is under.
pub fn chunks(
    text: &str,
    markdown: bool,
    size: usize,
    overlap: usize,
    count: &dyn Fn(&str) -> usize,
) -> Result<Vec<(String, Option<String>)>> {
    let config = ChunkConfig::new(size)
        .with_sizer(Sizer { count, size })
        .with_overlap(overlap);
    let config =
        config.map_err(|_| Error::argument("chunk_overlap", "must be less than chunk_size"))?;
    if !markdown {
        return Ok(TextSplitter::new(config)
            .chunks(text)
            .map(|chunk| (chunk.into(), None))
            .collect());
    }
    let splitter = MarkdownSplitter::new(config);
    let mut chunks = Vec::new();
    for (range, heading) in sections(text) {
        chunks.extend(
            splitter
                .chunks(&text[range])
                .map(|chunk| (chunk.into(), heading.clone())),
        );
    }
    Ok(chunks)
}

/// A heading with nothing under it joins the section that follows.
fn sections(text: &str) -> Vec<(Range<usize>, Option<String>)> {
    let mut sections = Vec::new();
    let mut start = 0;
    let mut body = 0;
    let mut heading = None::<String>;
    let mut in_heading = false;
    for (event, range) in
        Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter()
    {
        match event {
            Event::Start(Tag::Heading { .. }) => {
                if text
                    .get(body..range.start)
                    .is_some_and(|between| !between.trim().is_empty())
                {
                    sections.push((start..range.start, heading));
                    start = range.start;
                }
                body = range.end;
                heading = Some(String::new());
                in_heading = true;
            }
            Event::End(TagEnd::Heading(_)) => in_heading = false,
            Event::Text(part) | Event::Code(part) if in_heading => {
                let heading = heading.get_or_insert_default();
                heading.extend(
                    part.chars()
                        .take(MAX_HEADING_CHARS - heading.chars().count()),
                );
            }
            _ => {}
        }
    }
    sections.push((start..text.len(), heading));
    sections
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn words(text: &str) -> usize {
        text.split_whitespace().count()
    }

    #[test]
    fn chunks_follow_headings_and_sentences() {
        let text =
            "Intro.\n\n# Guide\n## The `fuse`\nIt is red. It is small.\n\n```\n# code\n```\n";
        let found = chunks(text, true, 9, 0, &words).unwrap();
        assert_eq!(found[0], ("Intro.".into(), None));
        assert!(
            found[1].0.starts_with("# Guide") && found.last().unwrap().0.ends_with("# code\n```")
        );
        assert!(
            found[1..]
                .iter()
                .all(|(_, heading)| heading.as_deref() == Some("The fuse"))
        );
        let sentences = chunks("It is red. It is small.", false, 5, 0, &words).unwrap();
        assert_eq!(
            sentences,
            [("It is red.".into(), None), ("It is small.".into(), None)]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn nothing_is_lost_and_no_chunk_is_too_large(text in r"(#{1,3} |\n|\n\n|```|---|> |- |\. |[ab雨]{1,90} ){0,60}", markdown: bool, size in 1..40usize) {
            let found = chunks(&text, markdown, size, 0, &words).unwrap();
            let solid = |text: &str| text.replace(char::is_whitespace, "");
            prop_assert_eq!(String::from_iter(found.iter().map(|(chunk, _)| solid(chunk))), solid(&text));
            prop_assert!(found.iter().all(|(chunk, _)| words(chunk) <= size && chunk.len() <= size * MOST_BYTES_PER_TOKEN));
        }
    }
}
