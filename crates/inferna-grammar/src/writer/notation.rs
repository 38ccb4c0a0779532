//! The ways in which models write a call's arguments.

use crate::lark::Mark;
use crate::schema::Types;

/// How values are written. `M` is a piece of markup.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Notation<M = Mark> {
    /// With a space after each comma and colon.
    Json,
    /// As `Json`, and text may have what is beyond ASCII escaped, as in the next two.
    AsciiJson,
    /// Without spaces.
    CompactJson,
    /// On lines of their own, or as `Json`.
    IndentedJson,
    /// Python's literals, or JSON's.
    Python,
    /// Like JSON, with bare keys in any order.
    Gemma {
        /// It has no escapes.
        quote: M,
    },
    /// Each argument in markup of its own, in any order.
    Members(Box<Members<M>>),
}

/// An argument is `open`, its key, `opened`, its value and `close`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Members<M = Mark> {
    pub open: M,
    /// Some formats name the value's type here. Each type is in one entry.
    pub opened: Vec<(Types, M)>,
    pub close: M,
    /// If `close` is followed by the key again, what comes after that.
    pub closed: Option<M>,
    pub separator: M,
    pub values: Values,
}

/// How the value of a member is written.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Values {
    /// Text is not quoted. Lists and objects are JSON, or may be Python's literals.
    Bare {
        python: bool,
        /// What may go around text that has markup in it, as CDATA does.
        verbatim: Option<[String; 2]>,
    },
    /// As in JSON or in Python, text too.
    Literal { python: bool },
    /// Text is not quoted. Lists and objects are members too, and each item of a list has this key.
    Nested { item: String },
}

impl<M> Notation<M> {
    /// The same notation, with each piece of markup changed.
    pub fn map<N>(&self, mut change: impl FnMut(&M) -> N) -> Notation<N> {
        match self {
            Self::Json => Notation::Json,
            Self::AsciiJson => Notation::AsciiJson,
            Self::CompactJson => Notation::CompactJson,
            Self::IndentedJson => Notation::IndentedJson,
            Self::Python => Notation::Python,
            Self::Gemma { quote } => Notation::Gemma {
                quote: change(quote),
            },
            Self::Members(members) => Notation::Members(Box::new(Members {
                open: change(&members.open),
                opened: Vec::from_iter(members.opened.iter().map(|(of, mark)| (*of, change(mark)))),
                close: change(&members.close),
                closed: members.closed.as_ref().map(&mut change),
                separator: change(&members.separator),
                values: members.values.clone(),
            })),
        }
    }

    pub(super) fn takes_python(&self) -> bool {
        match self {
            Self::Members(members) => matches!(
                members.values,
                Values::Bare { python: true, .. } | Values::Literal { python: true }
            ),
            other => matches!(other, Self::Python),
        }
    }

    /// The members, and the key of a list's items, if they are nested.
    pub(super) fn nested(&self) -> Option<(&Members<M>, &str)> {
        match self {
            Self::Members(members) => match &members.values {
                Values::Nested { item } => Some((members, item)),
                _ => None,
            },
            _ => None,
        }
    }
}
