//! Parses a page within limits, whether it is HTML or XHTML.

use std::iter::successors;

use html5ever::tokenizer::{
    BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer,
};
use html5ever::tree_builder::TreeBuilder;
use html5ever::{TokenizerResult, local_name};
use inferna_core::{Error, Result};
use markup5ever_rcdom::{Handle, RcDom};

use super::dom::children;

/// Browsers stop nesting here too. The parser's time grows with depth, and the writer recurses.
const MAX_DEPTH: usize = 512;
const PIECE: usize = 16 << 10;

struct Filter(TreeBuilder<Handle, RcDom>);

impl Filter {
    fn tag(&self, mut tag: Tag, line: u64) -> TokenSinkResult<Handle> {
        // The parser copies each of these that is left open into every later paragraph. Besides,
        // marks of emphasis would cut words in two.
        match &*tag.name {
            "a" | "b" | "big" | "em" | "font" | "i" | "nobr" | "small" | "strong" | "tt" | "u" => {
                return TokenSinkResult::Continue;
            }
            "s" | "strike" => tag.name = local_name!("del"),
            "code" => tag.attrs.clear(),
            _ => {}
        }
        // XHTML may close any element at once, and HTML would take what follows for its inside.
        if tag.self_closing
            && matches!(
                &*tag.name,
                "script"
                    | "style"
                    | "title"
                    | "textarea"
                    | "iframe"
                    | "noscript"
                    | "template"
                    | "del"
                    | "code"
                    | "sup"
            )
        {
            return TokenSinkResult::Continue;
        }
        let end = (tag.self_closing && matches!(&*tag.name, "div" | "span")).then(|| Tag {
            kind: TagKind::EndTag,
            self_closing: false,
            ..tag.clone()
        });
        let result = self.0.process_token(Token::TagToken(tag), line);
        end.map_or(result, |end| {
            self.0.process_token(Token::TagToken(end), line)
        })
    }
}

impl TokenSink for Filter {
    type Handle = Handle;

    fn process_token(&self, token: Token, line: u64) -> TokenSinkResult<Handle> {
        match token {
            Token::TagToken(tag) => self.tag(tag, line),
            other => self.0.process_token(other, line),
        }
    }

    fn end(&self) {
        self.0.end();
    }

    /// This only decides whether CDATA is text, which in XHTML it always is.
    fn adjusted_current_node_present_but_not_in_html_namespace(&self) -> bool {
        true
    }
}

pub fn parse(mut html: &str) -> Result<Handle> {
    let too_deep = || Error::argument("html", format!("is nested more than {MAX_DEPTH} deep"));
    let dom = RcDom::default();
    let root = dom.document.clone();
    let builder = TreeBuilder::new(dom, Default::default());
    let tokenizer = Tokenizer::new(Filter(builder), Default::default());
    let input = BufferQueue::default();
    while !html.is_empty() {
        let piece;
        (piece, html) = html.split_at(html.ceil_char_boundary(PIECE));
        input.push_back(piece.into());
        while !matches!(tokenizer.feed(&input), TokenizerResult::Done) {}
        let last = |node: &Handle| node.children.borrow().last().cloned();
        if successors(Some(root.clone()), last)
            .nth(MAX_DEPTH)
            .is_some()
        {
            return Err(too_deep());
        }
    }
    tokenizer.end();
    let below = |level: &Vec<Handle>| {
        Some(Vec::from_iter(level.iter().flat_map(children))).filter(|level| !level.is_empty())
    };
    match successors(Some(vec![root.clone()]), below).nth(MAX_DEPTH) {
        Some(_) => Err(too_deep()),
        None => Ok(root),
    }
}
