//! Rewrites a page as the text that it shows.

use markup5ever_rcdom::Handle;

use super::dom::{attribute, children, element, line, set_children, tag, text, verbatim};

/// Each level indents every line inside it, so deeper lists and quotations are written flat.
const MAX_INDENTS: usize = 6;

pub fn simplify(node: &Handle, indents: usize) {
    let shown = node.children.take().into_iter();
    set_children(
        node,
        shown.filter_map(|child| show(child, indents)).collect(),
    );
}

fn show(node: Handle, indents: usize) -> Option<Handle> {
    let indents = indents + usize::from(matches!(tag(&node), "blockquote" | "li"));
    simplify(&node, indents);
    let words = |words: String| text(&format!(" {words} "));
    let between = |before: &str, after: &str| {
        let inside = [vec![text(before)], node.children.take(), vec![text(after)]];
        element("span", inside.concat())
    };
    Some(match tag(&node) {
        "script" | "style" | "noscript" | "template" | "iframe" | "annotation" | "metadata"
        | "datalist" | "rp" => return None,
        "blockquote" | "li" if indents > MAX_INDENTS => element("div", node.children.take()),
        "del" | "span" if is_struck(&node) && !line(&node).is_empty() => between("~~", "~~"),
        "mfrac" => formula(&node, &["(", ")/(", ")"]),
        "msup" | "mover" => formula(&node, &["", "^(", ")"]),
        "msub" | "munder" => formula(&node, &["", "_(", ")"]),
        "msubsup" | "munderover" => formula(&node, &["", "_(", ")^(", ")"]),
        "mroot" => formula(&node, &["(", ")^(1/", ")"]),
        "msqrt" => between("√(", ")"),
        // Or else ten to the sixth would be 106.
        "sup" if line(&node).starts_with(|c: char| c.is_ascii_digit() || "-−".contains(c)) => {
            between("^", "")
        }
        // Code inside code would open a fence of its own.
        "code" => element("code", vec![text(&verbatim(&node))]),
        "pre" => element("pre", vec![element("code", vec![text(&verbatim(&node))])]),
        "rt" => between("(", ")"),
        "button" | "text" | "textarea" | "mtd" => between(" ", " "),
        "img" => words(attribute(&node, "alt")?),
        "math" => match attribute(&node, "alttext") {
            Some(tex) => text(&format!("${tex}$")),
            None => node,
        },
        "input" => words(input(&node)?),
        "select" => words(chosen(&node)),
        _ if attribute(&node, "role")
            .is_some_and(|role| role.ends_with("cell") || role.ends_with("header"))
            && !tag(&node).starts_with('t') =>
        {
            between(" ", " ")
        }
        _ => node,
    })
}

fn is_struck(node: &Handle) -> bool {
    tag(node) == "del"
        || attribute(node, "style").is_some_and(|style| style.contains("line-through"))
}

/// The parts of a MathML element, with these marks around them.
fn formula(node: &Handle, marks: &[&str]) -> Handle {
    let parts = node
        .children
        .take()
        .into_iter()
        .filter(|part| !tag(part).is_empty());
    let mut marks = marks.iter().map(|mark| text(mark));
    let mut inside = Vec::from_iter(parts.flat_map(|part| marks.next().into_iter().chain([part])));
    inside.extend(marks.next_back());
    element("span", inside)
}

fn input(node: &Handle) -> Option<String> {
    let kind = attribute(node, "type").unwrap_or_default();
    match kind.to_lowercase().as_str() {
        "hidden" | "password" => None,
        "checkbox" | "radio" => Some(attribute(node, "checked").map_or("☐", |_| "☒").into()),
        _ => attribute(node, "value"),
    }
}

/// A list with nothing selected gives all of its options.
fn chosen(select: &Handle) -> String {
    let options = children(select)
        .into_iter()
        .flat_map(|child| match tag(&child) {
            "optgroup" => children(&child),
            _ => vec![child],
        });
    let selected: Vec<_> = options
        .filter(|option| attribute(option, "selected").is_some())
        .map(|option| line(&option))
        .collect();
    match selected.is_empty() {
        true => line(select),
        false => selected.join("; "),
    }
}
