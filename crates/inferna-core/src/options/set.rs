//! Options that arrive by name: from Python, a command line, a TOML file or an HTTP request.

use serde_json::{Map, Value};

use super::hints::hint;
use super::spec::OptionSpec;
use crate::{Error, Result};

/// A set of options that can be filled by name.
pub trait Options: Default {
    /// The declarations, in the order of the fields.
    fn specs() -> &'static [OptionSpec];

    /// Sets one option. `null` unsets it.
    fn set(&mut self, spec: &OptionSpec, value: Value) -> Result<()>;

    /// Refuses the first option that is out of range, or at odds with another.
    fn validate(&self) -> Result<()>;

    /// Sets options by their names or aliases.
    fn assign(&mut self, given: impl IntoIterator<Item = (String, Value)>) -> Result<()> {
        let specs = Self::specs();
        for (name, value) in normalize_options(specs, given)? {
            let unknown = || unknown_option(&name, specs.iter().map(|spec| spec.name));
            self.set(find_option(specs, &name).ok_or_else(unknown)?, value)?;
        }
        Ok(())
    }

    /// The options that `given` names, not yet validated.
    fn from_named(given: impl IntoIterator<Item = (String, Value)>) -> Result<Self> {
        let mut options = Self::default();
        options.assign(given).map(|()| options)
    }
}

/// The option that has this name or alias.
pub fn find_option<'a>(specs: &'a [OptionSpec], name: &str) -> Option<&'a OptionSpec> {
    specs
        .iter()
        .find(|spec| spec.names().any(|own| own == name))
}

/// The error for a name that is not among `known`.
pub fn unknown_option<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let known: Vec<&str> = known.into_iter().collect();
    match hint(name, &known) {
        Some(hint) => Error::argument(name, format!("no such option; {hint}")),
        None => Error::argument(name, "no such option"),
    }
}

/// Replaces aliases by names and gives each value its one form, so that two sets can be merged.
/// Options that are `null` are dropped, and unknown names are kept.
pub fn normalize_options(
    specs: &[OptionSpec],
    given: impl IntoIterator<Item = (String, Value)>,
) -> Result<Map<String, Value>> {
    let mut normal = Map::new();
    // These wait until all the others are in, so that a conflict is blamed on them.
    let mut indirect = Vec::new();
    for (name, value) in given {
        match find_option(specs, &name) {
            None => drop(normal.insert(name, value)),
            Some(_) if value.is_null() => {}
            Some(spec) => match spec.count_sets {
                Some(count) if value.is_i64() => {
                    normal.insert(spec.name.into(), true.into());
                    indirect.push((name, count, value));
                }
                _ if name == spec.name => drop(normal.insert(name, spec.normalize(value))),
                _ => indirect.push((name, spec.name, spec.normalize(value))),
            },
        }
    }
    for (given_as, name, value) in indirect {
        if normal.get(name).is_some_and(|other| *other != value) {
            let reason = format!("also sets {name}, which has another value; give only one");
            return Err(Error::argument(given_as, reason));
        }
        normal.insert(name.into(), value);
    }
    Ok(normal)
}
