//! Lays out a query and a document as a reranker was trained to read them.

use inferna_core::{Error, Result, Token};
use inferna_llama::{Header, Model, RERANK_TEMPLATE_KEY};

use super::tokenizer::EncoderTokenizer;

/// The prompt that Qwen3's rerankers were trained with, for files that do not hold it.
const QWEN3: &str = "<|im_start|>system\nJudge whether the Document meets the requirements based on the \
    Query and the Instruct provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n\
    <|im_start|>user\n<Instruct>: Given a web search query, retrieve relevant passages that answer the \
    query\n<Query>: {query}\n<Document>: {document}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n";

/// Text that touches the query or the document is tokenized with it, since tokens may span the seam.
#[derive(Default)]
pub(super) struct PairLayout {
    /// The tokens before the query, between the two, and after the document.
    frame: [Vec<Token>; 3],
    /// The text before and after the query, and before and after the document.
    seams: [String; 4],
}

impl PairLayout {
    pub fn new(model: &Model, header: &Header, words: &EncoderTokenizer) -> Result<Self> {
        let Some(template) = header
            .text(RERANK_TEMPLATE_KEY)
            .or(header.is_qwen3_reranker().then_some(QWEN3))
        else {
            let mut layout = Self {
                frame: words.pair_frame.clone(),
                ..Self::default()
            };
            layout.seams[0] = header
                .text(super::DEFAULT_PREFIX_KEY)
                .unwrap_or_default()
                .into();
            return Ok(layout);
        };
        let parts = template.split_once("{query}").and_then(|(before, rest)| {
            let (between, after) = rest.split_once("{document}")?;
            Some([before, between, after])
        });
        let [before, between, after] = parts.ok_or_else(|| {
            let path = header.path.display();
            Error::InvalidModel(format!(
                "the prompt of {path} does not put a query before a document"
            ))
        })?;
        let markers = model.markers();
        // The text before the first special token, the stretch to the end of the last, and the rest.
        let split = |text: &str| {
            let spellings = markers.iter().map(|marker| marker.spelling.as_str());
            let start = spellings.clone().filter_map(|own| text.find(own)).min()?;
            let end = spellings
                .filter_map(|own| Some(text.rfind(own)? + own.len()))
                .max()?;
            Some([&text[..start], &text[start..end], &text[end..]].map(String::from))
        };
        let [start, opening, lead] = split(before).unwrap_or(["", "", before].map(String::from));
        // A space belongs to the word after it.
        let (words_between, space) = between.split_at(between.trim_end_matches(' ').len());
        let [after_query, middle, before_document] =
            split(between).unwrap_or([words_between, "", space].map(String::from));
        let [after_document, closing, end] =
            split(after).unwrap_or([after, "", ""].map(String::from));
        Ok(Self {
            frame: [
                model.tokenize([&*(start + &opening)])?,
                model.tokenize_rest([&*middle])?,
                model.tokenize_rest([&*(closing + &end)])?,
            ],
            seams: [lead, after_query, before_document, after_document],
        })
    }

    /// The tokens up to where the document starts. A query that is cut leaves it half the room.
    pub fn start(
        &self,
        words: &EncoderTokenizer,
        query: &str,
        truncate: bool,
    ) -> Result<Vec<Token>> {
        let [before, between, after] = &self.frame;
        let marks = before.len() + between.len() + after.len();
        let others = if truncate {
            marks.max(words.limit / 2)
        } else {
            marks
        };
        let query = self.fitted(0, words, "query", query, others, truncate)?;
        Ok([&before[..], &query, between].concat())
    }

    /// The tokens that follow a `start` of this length.
    pub fn rest(
        &self,
        words: &EncoderTokenizer,
        start: usize,
        name: &str,
        document: &str,
        truncate: bool,
    ) -> Result<Vec<Token>> {
        let after = &self.frame[2];
        let own = self.fitted(2, words, name, document, start + after.len(), truncate)?;
        Ok([&own[..], after].concat())
    }

    /// A text between the two seams from this one on. Only the text itself is ever cut.
    fn fitted(
        &self,
        seam: usize,
        words: &EncoderTokenizer,
        name: &str,
        text: &str,
        others: usize,
        truncate: bool,
    ) -> Result<Vec<Token>> {
        let (before, after) = (&self.seams[seam], &self.seams[seam + 1]);
        match words.fitted(
            name,
            &[before, text, after].concat(),
            others,
            truncate && after.is_empty(),
        ) {
            Err(_) if truncate => {
                let end = words.of(name, after)?;
                let start =
                    words.fitted(name, &[before, text].concat(), others + end.len(), true)?;
                Ok([start, end].concat())
            }
            whole => whole,
        }
    }
}
