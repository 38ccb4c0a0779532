//! Reads the settings in a `config.json`, and names the one that is wrong.

use inferna_core::{Error, Result};
use serde_json::Value;

use crate::folder::Folder;

/// No real model comes near this in any one dimension.
pub(crate) const MAX_DIMENSION: usize = 1 << 24;
/// llama.cpp's limits.
const MAX_LAYERS: usize = 512;
const MAX_EXPERTS: usize = 1024;

pub(crate) struct Config<'a> {
    pub json: Value,
    pub folder: &'a Folder,
}

impl Config<'_> {
    /// A file may leave out the settings that have transformers' defaults for its architecture.
    pub fn defaults(&mut self, defaults: Value) {
        let (Value::Object(own), Value::Object(defaults)) = (&mut self.json, defaults) else {
            return;
        };
        for (key, value) in defaults {
            own.entry(key).or_insert(value);
        }
    }

    pub fn impossible(&self, key: &str) -> Error {
        self.folder.damaged(match &self.json[key] {
            Value::Null => format!("config.json has no {key}"),
            value => format!(
                "config.json has an impossible {key}, {:.80}",
                value.to_string()
            ),
        })
    }

    /// Refuses the value of `key` unless it `holds`.
    pub fn check(&self, key: &str, holds: bool) -> Result<()> {
        holds.then_some(()).ok_or_else(|| self.impossible(key))
    }

    /// Refuses a possible value of `key`, unless llama.cpp `runs` it.
    pub fn supported(&self, key: &str, runs: bool) -> Result<()> {
        runs.then_some(()).ok_or_else(|| {
            let value = &self.json[key];
            self.folder.unsupported(format!(
                "its {key} is {:.80}, which inferna cannot run",
                value.to_string()
            ))
        })
    }

    /// Refuses each of these settings that is there with another value.
    pub fn only(&self, wanted: Value) -> Result<()> {
        for (key, wanted) in wanted.as_object().into_iter().flatten() {
            let found = &self.json[key];
            let same_number = found.is_number() && found.as_f64() == wanted.as_f64();
            self.supported(key, found.is_null() || found == wanted || same_number)?;
        }
        Ok(())
    }

    /// A size that may be 0 or absent.
    pub fn count(&self, key: &str) -> Result<usize> {
        match &self.json[key] {
            Value::Null => Some(0),
            value => value.as_u64().and_then(|size| usize::try_from(size).ok()),
        }
        .filter(|size| *size <= MAX_DIMENSION)
        .ok_or_else(|| self.impossible(key))
    }

    pub fn size(&self, key: &str) -> Result<usize> {
        let size = self.count(key)?;
        self.check(key, size > 0).map(|()| size)
    }

    pub fn size_or(&self, key: &str, default: usize) -> Result<usize> {
        match self.json[key].is_null() {
            true => self.check(key, default > 0).map(|()| default),
            false => self.size(key),
        }
    }

    pub fn layers(&self, key: &str) -> Result<usize> {
        let layers = self.size(key)?;
        self.check(key, layers <= MAX_LAYERS).map(|()| layers)
    }

    /// How many experts there are, and how many a token uses.
    pub fn experts(&self, all: &str, used: &str) -> Result<[usize; 2]> {
        let counts = [self.size(all)?, self.size(used)?];
        self.check(all, counts[0] <= MAX_EXPERTS)?;
        self.check(used, counts[1] <= counts[0]).map(|()| counts)
    }

    /// A positive number.
    pub fn number(&self, key: &str) -> Result<f32> {
        let number = self.json[key].as_f64().map(|number| number as f32);
        number
            .filter(|number| *number > 0.0 && number.is_finite())
            .ok_or_else(|| self.impossible(key))
    }

    pub fn flag(&self, key: &str) -> bool {
        self.json[key] == true
    }

    /// Whether each layer has one of the `other` types, and not full attention. `default` says so
    /// for a file with no `layer_types`.
    pub fn other_layers(
        &self,
        other: &[&str],
        default: impl Fn(usize) -> bool,
    ) -> Result<Vec<bool>> {
        let layers = self.layers("num_hidden_layers")?;
        let Some(types) = self.json["layer_types"].as_array() else {
            return Ok((0..layers).map(default).collect());
        };
        self.check("layer_types", types.len() == layers)?;
        let is_other = |kind: &Value| match kind.as_str().unwrap_or_default() {
            "full_attention" | "attention" => Ok(false),
            kind if other.contains(&kind) => Ok(true),
            _ => Err(self
                .folder
                .unsupported(format!("it has a layer of type {kind}"))),
        };
        types.iter().map(is_other).collect()
    }
}
