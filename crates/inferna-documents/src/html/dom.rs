//! Small operations on a parsed page.

use std::cell::RefCell;
use std::rc::Rc;

use html5ever::{QualName, ns};
use markup5ever_rcdom::{Handle, Node, NodeData};

/// Empty for anything but an element.
pub fn tag(node: &Handle) -> &str {
    match &node.data {
        NodeData::Element { name, .. } => &name.local,
        _ => "",
    }
}

pub fn attribute(node: &Handle, name: &str) -> Option<String> {
    let NodeData::Element { attrs, .. } = &node.data else {
        return None;
    };
    let attrs = attrs.borrow();
    let found = attrs.iter().find(|each| &*each.name.local == name)?;
    Some(found.value.to_string())
}

pub fn children(node: &Handle) -> Vec<Handle> {
    node.children.borrow().clone()
}

pub fn set_children(node: &Handle, children: Vec<Handle>) {
    for child in &children {
        child.parent.set(Some(Rc::downgrade(node)));
    }
    *node.children.borrow_mut() = children;
}

pub fn text(contents: &str) -> Handle {
    Node::new(NodeData::Text {
        contents: RefCell::new(contents.into()),
    })
}

pub fn element(tag: &str, children: Vec<Handle>) -> Handle {
    let node = Node::new(NodeData::Element {
        name: QualName::new(None, ns!(html), tag.into()),
        attrs: RefCell::default(),
        template_contents: RefCell::default(),
        mathml_annotation_xml_integration_point: false,
    });
    set_children(&node, children);
    node
}

pub fn contains(node: &Handle, wanted: &impl Fn(&str) -> bool) -> bool {
    let children = node.children.borrow();
    children
        .iter()
        .any(|child| wanted(tag(child)) || contains(child, wanted))
}

pub fn is_heading(tag: &str) -> bool {
    matches!(tag.as_bytes(), [b'h', b'1'..=b'6'])
}

pub fn verbatim(node: &Handle) -> String {
    let inside = || String::from_iter(node.children.borrow().iter().map(verbatim));
    match (&node.data, tag(node)) {
        (NodeData::Text { contents }, _) => contents.borrow().to_string(),
        (_, "br" | "div" | "p" | "li" | "tr") => inside() + "\n",
        (_, "td" | "th") => inside() + " ",
        _ => inside(),
    }
}

/// All of a node's text as one line, in which semicolons part items and rows.
pub fn line(node: &Handle) -> String {
    /// Of several gaps in a row the strongest is kept, which is also the last in sorted order.
    fn write(node: &Handle, line: &mut String, gap: &mut &'static str) {
        if let NodeData::Text { contents } = &node.data {
            for character in contents.borrow().chars() {
                if character.is_whitespace() {
                    *gap = (*gap).max(" ");
                    continue;
                }
                if !line.is_empty() {
                    line.push_str(gap);
                }
                *gap = "";
                line.push(character);
            }
        }
        let around = match tag(node) {
            "li" | "tr" | "dt" | "option" => "; ",
            "td" | "th" => ", ",
            "p" | "div" | "br" | "hr" | "dd" | "pre" | "blockquote" | "caption" | "section"
            | "figcaption" | "summary" | "address" => " ",
            other if is_heading(other) => " ",
            _ => "",
        };
        *gap = (*gap).max(around);
        for child in node.children.borrow().iter() {
            write(child, line, gap);
        }
        *gap = (*gap).max(around);
    }
    let mut line = String::new();
    write(node, &mut line, &mut "");
    line
}
