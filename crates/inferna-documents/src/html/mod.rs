//! A web page as Markdown.

mod dom;
mod parse;
mod table;
mod visible;

use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, Options};
use inferna_core::{Error, Result};
use markup5ever_rcdom::Handle;
use pulldown_cmark::{Event, Parser};

use self::table::Table;

/// Stands for a table while the rest is written. The parser lets none through.
const TABLE: &str = "\0";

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

fn convert(html: &str) -> Result<String> {
    let page = parse::parse(html)?;
    visible::simplify(&page, 0);
    let mut tables = Vec::new();
    take_tables(&page, &mut tables)?;
    let writer = HtmlToMarkdown::builder().options(Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    });
    let markdown = (writer.build().convert(&page)).map_err(|error| Error::Io(error.to_string()))?;
    let markdown = Vec::from_iter(unescaped(&markdown).lines().map(str::trim_end)).join("\n");
    let mut blocks = Vec::new();
    for (at, between) in markdown.split(TABLE).enumerate() {
        blocks.push(between.trim_start_matches('\n').trim_end());
        blocks.extend(tables.get(at).map(String::as_str));
    }
    blocks.retain(|block| !block.is_empty());
    Ok(blocks.join("\n\n"))
}

/// Leaves a mark for each table of data, and plain blocks for one that only arranges the page.
fn take_tables(node: &Handle, tables: &mut Vec<String>) -> Result<()> {
    let mut kept = Vec::new();
    for child in node.children.take() {
        let is_presentation =
            dom::attribute(&child, "role").is_some_and(|role| role == "presentation");
        let data = (dom::tag(&child) == "table" && !is_presentation).then(|| Table::new(&child));
        if let Some(table) = data.filter(|table| !table.is_layout()) {
            tables.push(table.markdown()?);
            kept.push(dom::element("p", vec![dom::text(TABLE)]));
            continue;
        }
        take_tables(&child, tables)?;
        kept.push(match dom::tag(&child) {
            "table" | "caption" | "thead" | "tbody" | "tfoot" | "tr" | "td" | "th" => {
                dom::element("div", child.children.take())
            }
            _ => child,
        });
    }
    dom::set_children(node, kept);
    Ok(())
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
        let page = r"<p>R&amp;D in C:\my_dir_ [*]</p><pre>a<code>\*</code>b</pre>";
        assert_eq!(
            html_to_markdown(page).unwrap(),
            "R&D in C:\\my_dir_ [*]\n\n```\na\\*b\n```"
        );
        let page = "<b>O</b>ne is <del>9</del> 10<sup>6</sup><img alt=cats src=x>\
            <input type=checkbox checked><input type=password value=x><input value=Ann>\
            <select><option>No<option selected>Yes</select><svg><style>p{}</style><text>Axis";
        assert_eq!(
            html_to_markdown(page).unwrap(),
            "One is ~~9~~ 10^6 cats ☒ Ann Yes Axis"
        );
        let page = "<title/><script src='a'/><p><![CDATA[a > b]]> <math><mfrac><mn>1</mn><msup>\
            <mi>x</mi><mn>2</mn></msup></mfrac></math> <span style='text-decoration:line-through'>9";
        assert_eq!(html_to_markdown(page).unwrap(), "a > b (1)/(x^(2)) ~~9~~");
        let unclosed = String::from_iter((0..900).map(|n| format!("<p><font size={n}>a")));
        assert_eq!(html_to_markdown(&unclosed).unwrap().len(), 3 * 900 - 2);
    }
}
