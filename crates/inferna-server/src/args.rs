//! The command line of `inferna-server` and `inferna serve`. Each setting and option is a flag.

use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgMatches, Command};
use inferna::images::ImageLoadOptions;
use inferna::{Error, GenerationOptions, LoadOptions, Result};
use inferna_core::Options;
use serde_json::Value;

use crate::shape::Shape;
use crate::{Config, ModelConfig};

/// Other spellings. clap has no short flags of several letters, so they are replaced beforehand.
const ALIASES: [(&str, &str); 15] = [
    ("-w", "--serve-webui"),
    ("--webui", "--serve-webui"),
    ("-c", "--n-ctx"),
    ("--ctx-size", "--n-ctx"),
    ("-b", "--n-batch"),
    ("--batch-size", "--n-batch"),
    ("-t", "--n-threads"),
    ("--threads", "--n-threads"),
    ("-np", "--n-parallel"),
    ("-ngl", "--n-gpu-layers"),
    ("--gpu-layers", "--n-gpu-layers"),
    ("-md", "--draft-model"),
    ("--mmap", "--use-mmap"),
    ("--no-mmap", "--no-use-mmap"),
    ("--temp", "--temperature"),
];
/// The generation options that make sense as defaults for every request.
const DEFAULTS: [&str; 11] = [
    "max_tokens",
    "temperature",
    "top_k",
    "top_p",
    "min_p",
    "repeat_penalty",
    "presence_penalty",
    "seed",
    "truncate",
    "reasoning",
    "chat_template_kwargs",
];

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

struct Flag {
    name: &'static str,
    help: &'static str,
    heading: &'static str,
    shape: Shape,
}

fn flags() -> Vec<Flag> {
    fn of<O: Options + Default>(heading: &'static str) -> impl Iterator<Item = Flag> {
        O::NAMES.iter().zip(O::DOCS).map(move |(name, help)| Flag {
            name,
            help,
            heading,
            shape: Shape::of_option::<O>(name),
        })
    }
    let settings = Config::SETTINGS.iter().map(|(name, help)| Flag {
        name,
        help,
        heading: "Server",
        shape: Shape::of(|value| Config::default().set(name, value).is_ok()),
    });
    let defaults = of::<GenerationOptions>("Defaults for requests")
        .filter(|flag| DEFAULTS.contains(&flag.name));
    let images = of::<ImageLoadOptions>("Loading an image model")
        .filter(|flag| !LoadOptions::NAMES.contains(&flag.name));
    settings
        .chain(of::<LoadOptions>("Loading"))
        .chain(defaults)
        .chain(images)
        .collect()
}

impl Flag {
    fn args(&self) -> Vec<Arg> {
        let long = self.name.replace('_', "-");
        let others = Vec::from_iter(
            ALIASES
                .iter()
                .filter(|(_, flag)| flag[2..] == long)
                .map(|(alias, _)| *alias),
        );
        let also = if others.is_empty() {
            String::new()
        } else {
            format!(" Also {}.", others.join(", "))
        };
        let arg = Arg::new(self.name)
            .long(&long)
            .help(format!("{}{also}", self.help.trim()))
            .help_heading(self.heading);
        let valued = |name: &'static str| arg.clone().value_name(name).allow_negative_numbers(true);
        match self.shape {
            Shape::Switch => {
                let off = format!("no-{long}");
                vec![
                    arg.clone().action(ArgAction::SetTrue).overrides_with(&off),
                    Arg::new(&off)
                        .long(off)
                        .action(ArgAction::SetTrue)
                        .hide(true),
                ]
            }
            Shape::Texts => vec![valued("TEXT").action(ArgAction::Append)],
            Shape::Text => vec![valued("TEXT")],
            Shape::Whole => vec![valued("N")],
            Shape::Number => vec![valued("X")],
            Shape::Numbers => vec![valued("A,B")],
            _ => vec![valued("JSON")],
        }
    }

    fn value(&self, matches: &ArgMatches) -> Option<Value> {
        if self.shape == Shape::Switch {
            let (on, off) = (
                matches.get_flag(self.name),
                matches.get_flag(&format!("no-{}", self.name.replace('_', "-"))),
            );
            return (on || off).then_some(on.into());
        }
        let mut texts = matches.get_many::<String>(self.name)?.map(String::as_str);
        // What does not parse stays text, which the option then refuses by name.
        let json = |text: &str| {
            serde_json::from_str(text)
                .or_else(|_| text.parse::<f64>().map(Value::from))
                .unwrap_or_else(|_| text.into())
        };
        Some(match self.shape {
            Shape::Texts => texts.collect(),
            Shape::Text if self.name == "cache_type" => texts.next()?.to_lowercase().into(),
            Shape::Text => texts.next()?.into(),
            Shape::Numbers => texts.next()?.split(',').map(json).collect(),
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
        .about("Serve text, speech and image models through OpenAI's and Anthropic's APIs.")
        .after_help("A flag that takes no value is turned off by --no- before its name.")
        .no_binary_name(true)
        .args_override_self(true)
        .arg(
            Arg::new("model")
                .short('m')
                .long("model")
                .value_name("MODEL")
                .action(ArgAction::Append)
                .help("A path, hub id, short name or Piper voice. Repeat it for more."),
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
        ALIASES
            .iter()
            .find(|(alias, _)| argument == *alias)
            .map_or(argument, |(_, flag)| flag.into())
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
    flags.iter().try_for_each(|flag| {
        flag.value(&matches)
            .map_or(Ok(()), |value| config.set(flag.name, value))
    })?;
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
        let options = json!({"n_gpu_layers": -1, "tensor_split": [1, 0.5], "cache_type": "q8_0", "use_mmap": false, "lora": ["x", "y"]});
        assert_eq!(Value::from(config.options), options);
    }
}
