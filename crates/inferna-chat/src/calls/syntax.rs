//! The ways in which models write calls.
//!
//! Calls are `open`, then for each call a head, the arguments and a tail, and then `close`.

/// In a head, this stands for the tool's name.
pub(super) const NAME: &str = "{name}";

/// How arguments are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Notation {
    Json,
    /// One element for each argument, in which text is not quoted.
    Xml,
    /// Like JSON, with bare keys and a quote of its own.
    Gemma,
}

impl Notation {
    pub(super) fn marks(self) -> &'static [&'static str] {
        match self {
            Self::Json => &[],
            Self::Xml => &["<parameter=", ">\n", "\n</parameter>", "\n"],
            Self::Gemma => &["<|\"|>"],
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Syntax {
    /// The start of `open` and a head, if calls may follow text.
    pub trigger: &'static str,
    pub open: &'static str,
    pub heads: &'static [&'static str],
    pub notation: Notation,
    pub tails: &'static [&'static str],
    /// `None` if a reply has only one call.
    pub separator: Option<&'static str>,
    pub close: &'static str,
}

impl Syntax {
    pub fn markup(&self) -> Vec<&'static str> {
        [
            &[self.open, self.close],
            self.heads,
            self.tails,
            self.notation.marks(),
        ]
        .concat()
    }

    /// One call as a model would write it, given its arguments in this notation.
    pub fn write(&self, name: &str, arguments: &str) -> String {
        [&self.heads[0].replace(NAME, name), arguments, self.tails[0]].concat()
    }
}

/// Qwen's and Hermes's. It is also what a model is taught whose template knows no tools.
pub(super) const HERMES: Syntax = Syntax {
    trigger: "<tool_call>",
    open: "",
    heads: &["<tool_call>\n{\"name\": \"{name}\", \"arguments\": "],
    notation: Notation::Json,
    tails: &["}\n</tool_call>"],
    separator: Some("\n"),
    close: "",
};

const QWEN_CODER: Syntax = Syntax {
    heads: &["<tool_call>\n<function={name}>\n"],
    notation: Notation::Xml,
    tails: &["</function>\n</tool_call>"],
    ..HERMES
};

const LLAMA: Syntax = Syntax {
    trigger: "",
    heads: &[
        "{\"name\": \"{name}\", \"parameters\": ",
        "{\"type\": \"function\", \"name\": \"{name}\", \"parameters\": ",
        "<|python_tag|>{\"name\": \"{name}\", \"parameters\": ",
        "<|python_tag|>{\"type\": \"function\", \"name\": \"{name}\", \"parameters\": ",
    ],
    tails: &["}"],
    separator: None,
    ..HERMES
};

const MISTRAL_NEMO: Syntax = Syntax {
    trigger: "[TOOL_CALLS]",
    open: "[TOOL_CALLS][",
    heads: &["{\"name\": \"{name}\", \"arguments\": "],
    notation: Notation::Json,
    tails: &["}", ", \"id\": \"#########\"}"],
    separator: Some(", "),
    close: "]",
};

const MISTRAL_7B: Syntax = Syntax {
    open: "[TOOL_CALLS] [",
    ..MISTRAL_NEMO
};

const MISTRAL_SMALL: Syntax = Syntax {
    open: "",
    heads: &[
        "[TOOL_CALLS]{name}[ARGS]",
        "[TOOL_CALLS]{name}[CALL_ID]#########[ARGS]",
    ],
    tails: &[""],
    separator: Some(""),
    close: "",
    ..MISTRAL_NEMO
};

const GEMMA: Syntax = Syntax {
    trigger: "<|tool_call>",
    heads: &["<|tool_call>call:{name}"],
    notation: Notation::Gemma,
    tails: &["<tool_call|>"],
    separator: Some(""),
    ..HERMES
};

const DEEPSEEK: Syntax = Syntax {
    trigger: "<｜tool▁calls▁begin｜>",
    open: "<｜tool▁calls▁begin｜>",
    heads: &["<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>"],
    notation: Notation::Json,
    tails: &["<｜tool▁call▁end｜>"],
    separator: Some(""),
    close: "<｜tool▁calls▁end｜>",
};

const DEEPSEEK_R1: Syntax = Syntax {
    heads: &["<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n```json\n"],
    tails: &["\n```<｜tool▁call▁end｜>"],
    separator: Some("\n"),
    ..DEEPSEEK
};

/// gpt-oss's template names the tool before the channel, and the model mostly names it after.
const HARMONY: Syntax = Syntax {
    heads: &[
        "<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>",
        "<|channel|>commentary to=functions.{name}<|message|>",
        " to=functions.{name}<|channel|>commentary json<|message|>",
    ],
    tails: &[""],
    ..LLAMA
};

pub(super) const KNOWN: [&Syntax; 10] = [
    &HERMES,
    &QWEN_CODER,
    &MISTRAL_NEMO,
    &MISTRAL_7B,
    &MISTRAL_SMALL,
    &GEMMA,
    &DEEPSEEK,
    &DEEPSEEK_R1,
    &HARMONY,
    &LLAMA,
];
