//! Makes a template's source safe to compile.
//!
//! minijinja's parser limits the nesting of blocks and brackets. It does not limit chains of
//! operators, filters or `elif`, which its compiler follows by recursion. Its lexer does not recurse.

use std::collections::HashSet;

use minijinja::Error;
use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::invalid;
use super::mutation::as_assignments;

/// A filter that only keeps the compiler from folding constants. It is dropped before it could run.
pub const UNFOLDED: &str = "inferna_unfolded";

const MAX_TOKENS: usize = 100_000;
/// An expression is no deeper than its tag has tokens, besides strings, commas and colons.
const MAX_TAG_TOKENS: usize = 1024;
const MAX_ELIFS: usize = 512;
/// Each of hundreds of frames can hold a variable of every name.
const MAX_NAMES: usize = 1024;
const MAX_NAME_BYTES: usize = 256;
/// The compiler folds a tag's constants anew for each operator, so a tag costs tokens times bytes.
const MAX_FOLDING: usize = 1 << 25;

pub fn prepare(source: &str, syntax: &SyntaxConfig) -> Result<String, Error> {
    let source = as_assignments(&without_generation_tags(source), syntax);
    let (mut prepared, mut copied) = (String::new(), 0);
    let mut names = HashSet::new();
    let (mut tag_tokens, mut tag_offset, mut elifs, mut folding) = (0, 0, 0, 0);
    let mut previous = Token::BlockEnd;
    // The parser stops at the same error, and reports it with its line.
    let tokens = tokenize(&source, false, syntax.clone()).map_while(Result::ok);
    for (index, (token, span)) in tokens.enumerate() {
        let (start, end) = (span.start_offset as usize, span.end_offset as usize);
        match (&previous, &token) {
            (_, Token::BlockStart | Token::VariableStart) => (tag_tokens, tag_offset) = (0, start),
            (_, Token::BlockEnd | Token::VariableEnd) => folding += tag_tokens * (end - tag_offset),
            (Token::BlockStart, Token::Ident("elif")) => elifs += 1,
            // `do` leaves its result on the stack for good.
            (Token::BlockStart, Token::Ident("do")) => {
                prepared.extend([&source[copied..start], "set inferna_unused ="]);
                copied = end;
            }
            (_, Token::Ident(name)) => {
                check(name.len(), MAX_NAME_BYTES, "bytes in a name")?;
                names.insert(*name);
            }
            (Token::ParenOpen | Token::Comma, Token::Mul) => {}
            // The compiler would work out `[1] * 99999999 ~ ''`, where no guard runs.
            (_, Token::Mul) => {
                prepared.extend([&source[copied..start], "|", UNFOLDED]);
                copied = start;
            }
            _ => {}
        }
        check(index, MAX_TOKENS, "tokens")?;
        if !is_data(&token) {
            check(tag_tokens, MAX_TAG_TOKENS, "tokens in a tag")?;
            tag_tokens += 1;
        }
        previous = token;
    }
    check(elifs, MAX_ELIFS, "uses of elif")?;
    check(names.len(), MAX_NAMES, "different names")?;
    check(folding, MAX_FOLDING, "tokens times bytes in its tags")?;
    Ok(prepared + &source[copied..])
}

/// What a long table is made of. It adds no depth, and nothing to fold.
fn is_data(token: &Token<'_>) -> bool {
    matches!(
        token,
        Token::TemplateData(_) | Token::Str(_) | Token::String(_) | Token::Comma | Token::Colon
    )
}

fn check(count: usize, limit: usize, what: &str) -> Result<(), Error> {
    if count > limit {
        return Err(invalid(format!("it is over the limit of {limit} {what}")));
    }
    Ok(())
}

/// transformers' `{% generation %}` block marks text for training, and renders it unchanged.
fn without_generation_tags(source: &str) -> String {
    let rewrite = |tag: &str| {
        let word = tag
            .split_once("%}")
            .map(|(inside, _)| inside.trim_matches(['-', '+', ' ']));
        match word {
            Some("generation") => tag.replacen("generation", "if true", 1),
            Some("endgeneration") => tag.replacen("endgeneration", "endif", 1),
            _ => tag.to_owned(),
        }
    };
    source
        .split("{%")
        .map(rewrite)
        .collect::<Vec<_>>()
        .join("{%")
}
