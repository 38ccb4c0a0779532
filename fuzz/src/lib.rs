//! Fuzz targets. Each must neither panic nor abort on any input, and checks what else must hold.

mod calls;
mod gguf;
mod grammars;
mod names;
mod rules;
mod schemas;
mod state;
mod stops;
mod templates;

/// One parser.
pub struct Target {
    /// Its files in `findings` start with this.
    pub name: &'static str,
    /// Returns whether the parser found what it looks for.
    pub run: fn(&[u8]) -> bool,
    /// Inputs in which it does.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($module:ident),*) => {
        [$(Target { name: stringify!($module), run: $module::run, seeds: $module::seeds }),*]
    };
}

/// Every target.
pub static TARGETS: [Target; 8] = targets!(
    calls, gguf, grammars, names, schemas, state, stops, templates
);

fn file_of(bytes: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}
