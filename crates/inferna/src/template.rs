//! Chooses a model's chat template: its own, a built-in one, or the caller's.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use inferna_chat::{
    ChatFormat, Dialect, Escaper, Jinja, Mark, Message, Renderer, Role, Spellings, Variables,
};
use inferna_core::{Error, Result, Token, Tokenizer, nearest};
use inferna_llama::{Header, Model, TEMPLATE_KEY, builtin_templates, render_builtin};

use crate::ChatFormats;

/// Tags that templates search messages for, even where the vocabulary has no token for them.
const TAGS: [&str; 4] = ["<think>", "</think>", "<tool_response>", "</tool_response>"];
/// Some files have a second template, for conversations with tools.
pub(crate) const TOOL_USE_KEY: &str = "tokenizer.chat_template.tool_use";

/// Writes a conversation as `model` would see it, without loading its weights.
///
/// `template` is a built-in template's name or Jinja source, in place of the model's own.
/// `variables` are as [`chat_template_kwargs`](crate::GenerationOptions::chat_template_kwargs).
/// An image or audio shows as `<__media__>`.
pub fn apply_chat_template(
    model: impl AsRef<Path>,
    messages: &[Message],
    template: Option<&str>,
    add_generation_prompt: bool,
    variables: &serde_json::Map<String, serde_json::Value>,
) -> Result<String> {
    let header = Header::read(&crate::models::resolve(model, |_| Ok(()))?)?;
    let template = Template::new(
        &Arc::new(Model::load_vocabulary(&header)?),
        &header,
        template,
    )?;
    let format = &template.choose(messages, false)?.format;
    let written = format.write(
        messages,
        None,
        &template.escaper,
        variables,
        add_generation_prompt,
    )?;
    let stretches: Vec<_> = written
        .stretches
        .iter()
        .map(|parts| parts.0.concat())
        .collect();
    Ok(stretches.join("<__media__>"))
}

struct Builtin(String);

impl Renderer for Builtin {
    fn render(&self, variables: &Variables) -> Result<String> {
        let messages = variables["messages"].as_array().into_iter().flatten();
        let turns = messages.filter_map(|m| Some((m["role"].as_str()?, m["content"].as_str()?)));
        render_builtin(
            &self.0,
            &turns.collect::<Vec<_>>(),
            variables["add_generation_prompt"] == true,
        )
    }
}

fn renderer(template: &str) -> Result<Box<dyn Renderer>> {
    if template.contains("{{") || template.contains("{%") {
        return Ok(Box::new(Jinja::new(template)?));
    }
    let names = builtin_templates();
    if let Some(name) = names
        .iter()
        .find(|name| name.eq_ignore_ascii_case(template))
    {
        return Ok(Box::new(Builtin(name.clone())));
    }
    let near = nearest(template, names.iter().map(String::as_str));
    let names = if near.is_empty() {
        names.join(", ")
    } else {
        near.join(", ")
    };
    Err(Error::argument(
        "template",
        format!("is neither Jinja nor a built-in name; try {names}"),
    ))
}

/// What a template's source shows, without a vocabulary.
pub(crate) fn format_of(source: &str) -> Result<ChatFormat> {
    let spellings = Spellings {
        bos: "<s>".into(),
        eos: "</s>".into(),
        ..Spellings::default()
    };
    Ok(ChatFormat::new(renderer(source)?, source, &spellings))
}

/// One template, and its markup in the model's tokens.
pub(crate) struct Variant {
    pub format: ChatFormat,
    pub dialect: Dialect,
}

pub(crate) struct Template {
    /// Its source, or a built-in one's name. `None` if the model has no template.
    pub source: Option<String>,
    /// A model whose own template is broken can still take raw prompts.
    usual: Result<Variant>,
    tool_use: Option<Result<Variant>>,
    /// How a borrowed template ends a reply, which this model's end tokens may not cover.
    pub end_of_reply: Option<String>,
    pub escaper: Arc<Escaper>,
}

impl Template {
    pub fn new(model: &Arc<Model>, header: &Header, chosen: Option<&str>) -> Result<Self> {
        let mut for_tools = header.text(TOOL_USE_KEY).filter(|_| chosen.is_none());
        let source = chosen
            .or(header.text(TEMPLATE_KEY))
            .or_else(|| for_tools.take());
        let spell = |token: Token| String::from_utf8_lossy(&model.piece(token)).into_owned();
        let markers = model.markers();
        let spellings = Spellings {
            bos: model.bos().map(spell).unwrap_or_default(),
            eos: model.eos().map(spell).unwrap_or_default(),
            ends: model.end_tokens().iter().copied().map(spell).collect(),
            all: markers.iter().map(|m| m.spelling.clone()).collect(),
        };
        let make = |source| {
            let format = ChatFormat::new(renderer(source)?, source, &spellings);
            let marks = markers.iter().map(|m| Mark {
                spelling: m.spelling.clone(),
                token: m.token,
                control: m.control,
            });
            let dialect = Dialect::new(&format, marks, model.clone());
            Ok(Variant { format, dialect })
        };
        let missing =
            "this model has no chat template; load it with one, such as template=\"chatml\"";
        let usual = source
            .ok_or_else(|| Error::Template(missing.into()))
            .and_then(make);
        let tool_use = for_tools.map(make);
        let end_of_reply = match chosen {
            Some(_) => usual.as_ref().map_err(Clone::clone)?.format.end_of_reply(),
            None => None,
        };
        let is_used = |tag: &&str| {
            source
                .iter()
                .chain(&for_tools)
                .any(|source| source.contains(tag))
        };
        let variants = tool_use.iter().chain([&usual]).flatten();
        let tags = variants.flat_map(|variant| variant.format.reasoning_tags());
        let tags = BTreeSet::from_iter(tags.chain(TAGS.into_iter().filter(is_used)));
        let markers = markers
            .into_iter()
            .map(|marker| (marker.spelling, marker.control));
        Ok(Self {
            escaper: Arc::new(Escaper::new(
                markers.chain(tags.into_iter().map(|tag| (tag.into(), false))),
            )?),
            source: source.map(Into::into),
            end_of_reply: end_of_reply
                .filter(|marker| marker.starts_with(['<', '[']))
                .map(Into::into),
            usual,
            tool_use,
        })
    }

    /// The template for a conversation, which `has_tools` to call or may have called some.
    pub fn choose(&self, messages: &[Message], has_tools: bool) -> Result<&Variant> {
        let has_used = || {
            messages
                .iter()
                .any(|message| message.has_calls() || message.role() == Role::Tool)
        };
        let tool_use = self.tool_use.as_ref().filter(|_| has_tools || has_used());
        tool_use
            .unwrap_or(&self.usual)
            .as_ref()
            .map_err(Clone::clone)
    }

    pub fn formats(&self) -> ChatFormats {
        let [usual, tool_use] = [Some(&self.usual), self.tool_use.as_ref()]
            .map(|variant| Some(&variant?.as_ref().ok()?.format));
        ChatFormats::new(usual, tool_use)
    }

    /// The markup of each template that works.
    pub fn dialects(&self) -> impl Iterator<Item = &Dialect> {
        let variants = self.tool_use.iter().chain([&self.usual]).flatten();
        variants.map(|variant| &variant.dialect)
    }
}
