//! A web page as Markdown.

use htmd::HtmlToMarkdown;
use htmd::element_handler::Handlers;
use html5ever::tendril::TendrilSink;
use inferna_core::{Error, Result};
use markup5ever_rcdom::{Handle, RcDom};
use pulldown_cmark::{Event, Parser};

/// Browsers stop nesting here too. The parser's time grows with depth, and the writer recurses.
const MAX_DEPTH: usize = 512;
const PIECE: usize = 16 << 10;

/// The text of a page with its headings, lists and tables, and without the targets of its links.
pub fn html_to_markdown(html: &str) -> Result<String> {
    let converted = std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(64 << 20)
            .spawn_scoped(scope, || convert(html))
            .map(|thread| thread.join())
    });
    converted
        .map_err(|error| Error::Io(error.to_string()))?
        .unwrap_or_else(|_| Err(Error::argument("html", "cannot be read")))
}

fn convert(mut html: &str) -> Result<String> {
    let too_deep = || Error::argument("html", format!("is nested more than {MAX_DEPTH} deep"));
    let dom = RcDom::default();
    let root = dom.document.clone();
    let mut parser = html5ever::parse_document(dom, Default::default());
    while !html.is_empty() {
        let piece;
        (piece, html) = html.split_at(html.ceil_char_boundary(PIECE));
        parser.process(piece.into());
        if std::iter::successors(Some(root.clone()), |node| {
            node.children.borrow().last().cloned()
        })
        .nth(MAX_DEPTH)
        .is_some()
        {
            return Err(too_deep());
        }
    }
    let dom = parser.finish();
    let below = |level: &Vec<Handle>| {
        Some(
            level
                .iter()
                .flat_map(|node| node.children.borrow().clone())
                .collect::<Vec<_>>(),
        )
        .filter(|level| !level.is_empty())
    };
    if std::iter::successors(Some(vec![root]), below)
        .nth(MAX_DEPTH)
        .is_some()
    {
        return Err(too_deep());
    }
    let writer = HtmlToMarkdown::builder()
        .skip_tags(vec![
            "script", "style", "noscript", "template", "svg", "img", "iframe",
        ])
        .add_handler(
            vec!["a"],
            |handlers: &dyn Handlers, element: &htmd::Element<'_>| {
                Some(handlers.walk_children(element.node, element.context))
            },
        );
    writer
        .build()
        .convert(&dom.document)
        .map(|markdown| unescaped(&markdown))
        .map_err(|error| Error::Io(error.to_string()))
}

/// The text is read and never rendered, so only a `#` that could pass for a heading stays escaped.
fn unescaped(markdown: &str) -> String {
    let mut plain = String::new();
    let mut copied = 0;
    let mut read = 0;
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        if let Event::Text(text) = event {
            // The parser leaves an escape's backslash out of the texts on both sides of it.
            if range.start > read
                && markdown[..range.start].ends_with('\\')
                && !text.starts_with(['#', '`'])
            {
                plain += &markdown[copied..range.start - 1];
                copied = range.start;
            }
            read = range.end;
        }
    }
    plain + &markdown[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_as_the_page_shows_it() {
        let page = r"<p>R&amp;D in C:\my_dir_ [*]</p><pre><code>a\*b</code></pre>";
        assert_eq!(
            html_to_markdown(page).unwrap(),
            "R&D in C:\\my_dir_ [*]\n\n```\na\\*b\n```"
        );
    }
}
