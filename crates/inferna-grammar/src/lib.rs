//! JSON Schema, regular expressions and Lark grammars, on llguidance.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod compiler;
mod schema;

pub use compiler::{Compiler, Rule};
pub use schema::Schema;
