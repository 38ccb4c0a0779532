//! Divides a text at its headings, then its paragraphs and sentences.

mod table;

use std::ops::Range;

use inferna_core::{Error, Result};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use text_splitter::{ChunkConfig, ChunkSizer, MarkdownSplitter, TextSplitter};

/// WordPiece takes any long word for one token, so a chunk's bytes are limited too.
const MOST_BYTES_PER_TOKEN: usize = 16;
const MAX_HEADING_CHARS: usize = 200;

#[derive(Clone, Copy)]
struct Cutter<'a> {
    count: &'a dyn Fn(&str) -> usize,
    size: usize,
    overlap: usize,
}

impl Cutter<'_> {
    fn size_of(&self, text: &str) -> usize {
        match text.len().div_ceil(MOST_BYTES_PER_TOKEN) {
            least if least > self.size => least,
            least => least.max((self.count)(text)),
        }
    }

    fn fits(&self, text: &str) -> bool {
        self.size_of(text) <= self.size
    }

    fn config<'a>(&'a self, prefix: &'a str) -> ChunkConfig<Sizer<'a>> {
        let config = ChunkConfig::new(self.size).with_sizer(Sizer(self, prefix));
        (config.with_overlap(self.overlap)).expect("it is less than the size")
    }

    /// Each chunk starts with `prefix`.
    fn plain(&self, prefix: &str, text: &str) -> Vec<String> {
        let splitter = TextSplitter::new(self.config(prefix));
        Vec::from_iter(splitter.chunks(text).map(|chunk| [prefix, chunk].concat()))
    }

    fn markdown(&self, text: &str) -> Vec<String> {
        let splitter = MarkdownSplitter::new(self.config(""));
        let mut chunks = Vec::new();
        let mut done = 0;
        for range in table::find(text) {
            if self.fits(&text[range.clone()]) {
                continue;
            }
            chunks.extend(splitter.chunks(&text[done..range.start]).map(String::from));
            done = range.end;
            chunks.extend(table::divide(&text[range], self));
        }
        chunks.extend(splitter.chunks(&text[done..]).map(String::from));
        chunks
    }
}

/// Measures a text as it will be after a prefix.
struct Sizer<'a>(&'a Cutter<'a>, &'a str);

impl ChunkSizer for Sizer<'_> {
    fn size(&self, text: &str) -> usize {
        match self.1 {
            "" => self.0.size_of(text),
            prefix => self.0.size_of(&[prefix, text].concat()),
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
    if overlap >= size {
        return Err(Error::argument(
            "chunk_overlap",
            "must be less than chunk_size",
        ));
    }
    let cutter = Cutter {
        count,
        size,
        overlap,
    };
    if !markdown {
        let chunks = cutter.plain("", text).into_iter();
        return Ok(chunks.map(|chunk| (chunk, None)).collect());
    }
    let mut chunks = Vec::new();
    for (range, heading) in sections(text) {
        let section = cutter.markdown(&text[range]).into_iter();
        chunks.extend(section.map(|chunk| (chunk, heading.clone())));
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

    #[test]
    fn each_chunk_of_a_table_names_its_columns() {
        let long = "word ".repeat(14);
        let text = format!(
            "# Sales\n\nYear  | Sum\n:----|----:\n2001 | 1\n2002 | 2\n2003 | 3\n2004 | {long}\nEnd."
        );
        let found = Vec::from_iter(
            chunks(&text, true, 17, 0, &words)
                .unwrap()
                .into_iter()
                .map(|(chunk, _)| chunk),
        );
        let wanted = [
            "# Sales",
            "| Year | Sum |\n|-|-|\n| 2001 | 1 |\n| 2002 | 2 |",
            "| Year | Sum |\n|-|-|\n| 2003 | 3 |",
            &format!("Year: 2004\nSum: {}", long.trim()),
            "End.",
        ];
        assert_eq!(found, wanted);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_table_keeps_each_value_with_its_name(rows in prop::collection::vec(prop::collection::vec(0..9usize, 1..5), 0..30), size in 12..60usize, overlap in 0..6usize) {
            let mut text = "| n0 | n1 | n2 | n3 |\n|---|---|---|---|\n".to_owned();
            for (at, row) in rows.iter().enumerate() {
                for (column, &length) in row.iter().enumerate() {
                    text += &format!("| v{at}.{column}. {}", "x ".repeat(length));
                }
                text += "|\n";
            }
            let found = chunks(&text, true, size, overlap, &words).unwrap();
            prop_assert!(found.iter().all(|(chunk, _)| words(chunk) <= size));
            for (at, row) in rows.iter().enumerate() {
                for column in 0..row.len() {
                    let (name, value) = (format!("n{column}"), format!("v{at}.{column}."));
                    prop_assert!(found.iter().any(|(chunk, _)| chunk.contains(&name) && chunk.contains(&value)));
                }
            }
        }

        #[test]
        fn nothing_is_lost_and_no_chunk_is_too_large(text in r"(#{1,3} |\n|\n\n|```|---|> |- |\. |[ab雨]{1,90} ){0,60}", markdown: bool, size in 1..40usize) {
            let found = chunks(&text, markdown, size, 0, &words).unwrap();
            let solid = |text: &str| text.replace(char::is_whitespace, "");
            prop_assert_eq!(String::from_iter(found.iter().map(|(chunk, _)| solid(chunk))), solid(&text));
            prop_assert!(found.iter().all(|(chunk, _)| words(chunk) <= size && chunk.len() <= size * MOST_BYTES_PER_TOKEN));
        }
    }
}
