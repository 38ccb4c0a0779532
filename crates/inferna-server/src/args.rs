//! The command line of `inferna-server` and `inferna serve`. Each setting and option is a flag.

use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgMatches, Command};
use inferna::images::ImageLoadOptions;
use inferna::{Error, GenerationOptions, LoadOptions, Result};
use inferna_core::{OptionSpec, Options, ValueType, find_option};
use serde_json::Value;

use crate::{Config, ModelConfig};

/// What a command line asks for.
#[allow(missing_docs)]
pub enum Invocation {
    Serve {
        config: Box<Config>,
        verbose: bool,
    },
    /// Help, the version or a wrong flag: text to print, and the exit code.
    Exit(String, u8),
}

/// A setting or an option, as a flag.
struct Flag {
    spec: &'static OptionSpec,
    heading: &'static str,
}

fn flags() -> Vec<Flag> {
    let groups = [
        ("Server", Config::specs()),
        ("Loading", LoadOptions::specs()),
        ("Defaults for requests", GenerationOptions::specs()),
        ("Loading an image model", ImageLoadOptions::specs()),
    ];
    let mut flags = Vec::new();
    for (index, (heading, specs)) in groups.into_iter().enumerate() {
        let is_new = |name| {
            groups[..index]
                .iter()
                .all(|(_, earlier)| find_option(earlier, name).is_none())
        };
        let offered = specs
            .iter()
            .filter(|spec| !spec.per_request && is_new(spec.name));
        flags.extend(offered.map(|spec| Flag { spec, heading }));
    }
    flags
}

impl Flag {
    fn long(&self) -> String {
        self.spec.name.replace('_', "-")
    }

    fn negation(&self) -> String {
        format!("no-{}", self.long())
    }

    /// Its other long flags, without the dashes.
    fn aliases(&self) -> impl Iterator<Item = String> {
        let others = self.spec.all_flags().into_iter().skip(1);
        others.filter_map(|flag| Some(flag.strip_prefix("--")?.into()))
    }

    /// The long flag for one of its short ones, since clap has none of several letters like `-ngl`.
    fn lengthen(&self, argument: &str) -> Option<String> {
        let is_ours = || self.spec.all_flags().iter().any(|flag| flag == argument);
        (!argument.starts_with("--") && is_ours()).then(|| format!("--{}", self.long()))
    }

    fn args(&self) -> Vec<Arg> {
        let mut help = self.spec.help();
        if let [_, others @ ..] = &self.spec.all_flags()[..]
            && !others.is_empty()
        {
            help += &format!(" Also {}.", others.join(", "));
        }
        let arg = Arg::new(self.spec.name)
            .long(self.long())
            .aliases(self.aliases())
            .help(help)
            .help_heading(self.heading);
        let (value_name, action) = match &self.spec.value_type {
            ValueType::Bool => {
                let on = arg.overrides_with(self.negation());
                let off = Arg::new(self.negation())
                    .long(self.negation())
                    .aliases(self.aliases().map(|alias| format!("no-{alias}")))
                    .hide(true);
                return [on, off].map(|arg| arg.action(ArgAction::SetTrue)).into();
            }
            ValueType::Integer => ("N", ArgAction::Set),
            ValueType::Number => ("X", ArgAction::Set),
            ValueType::Text | ValueType::Word(_) => ("TEXT", ArgAction::Set),
            ValueType::Path => ("FILE", ArgAction::Set),
            ValueType::List(item) if **item == ValueType::Number => ("A,B", ArgAction::Set),
            ValueType::List(_) => ("TEXT", ArgAction::Append),
            ValueType::Json | ValueType::Map(..) => ("JSON", ArgAction::Set),
        };
        vec![
            arg.value_name(value_name)
                .action(action)
                .allow_negative_numbers(true),
        ]
    }

    fn value(&self, matches: &ArgMatches) -> Option<Value> {
        if self.spec.value_type == ValueType::Bool {
            let on = matches.get_flag(self.spec.name);
            return (on || matches.get_flag(&self.negation())).then_some(on.into());
        }
        let mut texts = matches
            .get_many::<String>(self.spec.name)?
            .map(String::as_str);
        // What does not parse stays text, which the option then refuses by name.
        let json = |text: &str| {
            serde_json::from_str(text)
                .or_else(|_| text.parse::<f64>().map(Value::from))
                .unwrap_or_else(|_| text.into())
        };
        Some(match &self.spec.value_type {
            ValueType::Text | ValueType::Word(_) | ValueType::Path => texts.next()?.into(),
            ValueType::List(item) if **item == ValueType::Number => {
                texts.next()?.split(',').map(json).collect()
            }
            ValueType::List(_) => texts.collect(),
            _ => json(texts.next()?),
        })
    }
}

/// Reads the arguments that follow the program's name.
pub fn parse_args(
    program: &str,
    arguments: impl IntoIterator<Item = OsString>,
) -> Result<Invocation> {
    let flags = flags();
    let command = Command::new(program.to_owned())
        .version(env!("CARGO_PKG_VERSION"))
        .about("Serve text, speech and image models through OpenAI's, Anthropic's and Ollama's APIs.")
        .after_help("A flag that takes no value is turned off by --no- before its name.")
        .no_binary_name(true)
        .args_override_self(true)
        .arg(
            Arg::new("model")
                .short('m')
                .long("model")
                .value_name("MODEL")
                .action(ArgAction::Append)
                .help("A path, hub id, short name or Piper voice. Repeat it for more. By default, all in the cache."),
        )
        .arg(
            Arg::new("config")
                .long("config")
                .value_name("FILE")
                .help("A TOML file of settings and models. Flags override it."),
        )
        .arg(
            Arg::new("verbose")
                .short('v')
                .long("verbose")
                .action(ArgAction::SetTrue)
                .help("Shows the engines' logs."),
        )
        .args(flags.iter().flat_map(Flag::args));
    let spelt = arguments.into_iter().map(|argument| {
        let long = flags
            .iter()
            .find_map(|flag| flag.lengthen(argument.to_str()?));
        long.map_or(argument, Into::into)
    });
    let matches = match command.try_get_matches_from(spelt) {
        Ok(matches) => matches,
        Err(error) => {
            return Ok(Invocation::Exit(
                error.to_string(),
                if error.use_stderr() { 2 } else { 0 },
            ));
        }
    };
    let mut config = matches
        .get_one::<String>("config")
        .map_or_else(|| Ok(Config::default()), Config::from_file)?;
    for model in matches.get_many::<String>("model").into_iter().flatten() {
        if model.to_lowercase().ends_with(".toml") {
            return Err(Error::argument(
                "--model",
                "a TOML file goes after --config",
            ));
        }
        config.models.push(ModelConfig::new(model));
    }
    config.api_key = std::env::var("INFERNA_API_KEY").ok().or(config.api_key);
    for flag in &flags {
        if let Some(value) = flag.value(&matches) {
            // The flag overrides the file, whichever name that uses.
            config
                .options
                .retain(|name, _| !flag.spec.aliases.contains(&name.as_str()));
            config.set(flag.spec.name, value)?;
        }
    }
    Ok(Invocation::Serve {
        config: config.into(),
        verbose: matches.get_flag("verbose"),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn flags_take_the_types_of_their_options() {
        let line = "-m a -m b -w --port 0 --api-key 12 -ngl -1 --no-mmap --lora x --lora y --tensor-split 1,.5 --cache-type Q8_0";
        let Ok(Invocation::Serve { config, .. }) = parse_args("", line.split(' ').map(Into::into))
        else {
            panic!("it was refused")
        };
        assert_eq!(
            (
                config.models.len(),
                config.serve_webui,
                config.port,
                config.api_key.as_deref()
            ),
            (2, true, 0, Some("12"))
        );
        let options = json!({"n_gpu_layers": -1, "tensor_split": [1, 0.5], "cache_type": "Q8_0", "use_mmap": false, "lora": ["x", "y"]});
        assert_eq!(Value::from(config.options), options);
    }
}
