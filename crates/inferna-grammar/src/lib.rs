//! JSON Schema, regular expressions, GBNF and Lark grammars, on llguidance.
//!
//! Every rule is first written as Lark, which one function compiles under one set of limits.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod compiler;
mod cursor;
mod gbnf;
mod lark;
mod limits;
mod schema;
mod vocabulary;
mod writer;

pub use compiler::{Compiler, Rule};
pub use lark::{Lark, Mark, Regex, Regexes, Symbol};
pub use limits::{check_size, on_deep_stack};
pub use schema::{Budget, Place, Schema, Types, Walk, for_each_schema, response_schema, types};
pub use writer::{Arguments, Field, Members, Notation, Values};
