//! Finds the files of a folder, reads HTML, and divides text into chunks.
//!
//! This crate is a building block of the Python package.

#![forbid(unsafe_code)]

mod chunks;
mod html;
mod walk;

pub use chunks::chunks;
pub use html::html_to_markdown;
pub use walk::{Listing, walk};
