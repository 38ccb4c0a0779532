//! The calls that C, Go, PHP and Node.js make.
//!
//! `api.rs` declares each call once. That gives a C function, its lines in the header, and an entry
//! that Node.js reaches through [`prepare`]. A handle is a number that is never used again, so no
//! misuse of one can touch freed memory.

#[macro_use]
mod call;

mod api;
mod arguments;
mod code;
mod exit;
mod ffi;
mod handles;
mod header;
mod objects;
mod results;
mod signal;
mod stream;

pub use call::{Value, Work, prepare};
pub use code::{Code, message};
pub use handles::closing;
pub use stream::poll_stream;
