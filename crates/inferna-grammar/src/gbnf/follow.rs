//! The characters that can start each part of a grammar, and those that can follow it.

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use super::{Gbnf, Node};
use crate::lark::{Regex, Regexes};

/// Characters as bits, of which the last stands for all that are not below it.
pub(super) type Characters = u128;

pub(super) fn between(first: char, last: char) -> Characters {
    let bit = |c: char| u32::from(c).min(127);
    (Characters::MAX << bit(first)) & (Characters::MAX >> (127 - bit(last)))
}

/// How a node's text can start.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Start {
    pub first: Characters,
    nullable: bool,
    /// Whether it can be finished.
    pub ends: bool,
}

impl Start {
    /// What can come first, if `follow` can come after.
    fn before(self, follow: Characters) -> Characters {
        self.first | if self.nullable { follow } else { 0 }
    }
}

pub(super) fn class_of(regexes: &mut Regexes, characters: Characters) -> Regex {
    let set = (0..128u8).filter(|bit| characters >> bit & 1 == 1);
    let ranges = set.map(|bit| {
        ClassUnicodeRange::new(bit.into(), if bit == 127 { char::MAX } else { bit.into() })
    });
    regexes.class(&ClassUnicode::new(ranges))
}

/// The sets of a predictive parser. If they are slow to settle, anything may follow anything.
pub(super) fn first_and_follow(grammar: &Gbnf) -> (Vec<Start>, Vec<Characters>) {
    const MAX_PASSES: usize = 100;
    let nodes = &grammar.nodes;
    let (mut starts, mut follows) = (vec![Start::default(); nodes.len()], vec![0; nodes.len()]);
    for _ in 0..MAX_PASSES {
        let before = (starts.clone(), follows.clone());
        for (id, node) in nodes.iter().enumerate() {
            starts[id] = start_of(node, &starts);
        }
        for (id, node) in nodes.iter().enumerate().rev() {
            let mut follow = follows[id];
            match node {
                Node::Sequence(parts) => parts.iter().rev().for_each(|&part| {
                    follows[part] |= follow;
                    follow = starts[part].before(follow);
                }),
                Node::Choice(options) => {
                    options.iter().for_each(|&option| follows[option] |= follow)
                }
                &Node::Repeat(part, _, Some(..=1)) | &Node::Rule(part) => follows[part] |= follow,
                &Node::Repeat(part, ..) => follows[part] |= follow | starts[part].first,
                _ => {}
            }
        }
        if (&starts, &follows) == (&before.0, &before.1) {
            return (starts, follows);
        }
    }
    let unknown = Start {
        first: Characters::MAX,
        nullable: true,
        ends: false,
    };
    (
        vec![unknown; nodes.len()],
        vec![Characters::MAX; nodes.len()],
    )
}

fn start_of(node: &Node, starts: &[Start]) -> Start {
    let ends = match node {
        Node::Sequence(parts) => parts.iter().all(|&part| starts[part].ends),
        Node::Choice(options) => options.iter().any(|&option| starts[option].ends),
        &Node::Repeat(part, 1.., _) => starts[part].ends,
        _ => true,
    };
    let start = |first, nullable| Start {
        first,
        nullable,
        ends,
    };
    match node {
        Node::Text(text) => start(
            text.chars().next().map_or(0, |c| between(c, c)),
            text.is_empty(),
        ),
        Node::Class(class) => start(
            class
                .iter()
                .fold(0, |all, range| all | between(range.start(), range.end())),
            false,
        ),
        Node::Token { .. } => start(0, false),
        Node::Sequence(parts) => parts.iter().fold(start(0, true), |lead, &part| {
            start(
                lead.before(starts[part].first),
                lead.nullable && starts[part].nullable,
            )
        }),
        Node::Choice(options) => options.iter().fold(start(0, false), |all, &option| {
            start(
                all.first | starts[option].first,
                all.nullable || starts[option].nullable,
            )
        }),
        &Node::Repeat(part, least, _) => {
            start(starts[part].first, least == 0 || starts[part].nullable)
        }
        &Node::Rule(body) => starts[body],
    }
}
