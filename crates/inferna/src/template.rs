//! Chooses a model's chat template: its own, a built-in one, or the caller's.

use std::path::Path;
use std::sync::Arc;

use inferna_chat::{ChatFormat, Guard, Jinja, Message, Parts, Renderer, Variables};
use inferna_core::{Error, Result, Token, Tokenizer, nearest};
use inferna_llama::{Header, Model, builtin_templates, render_builtin};

/// Tags that templates search messages for, even where the vocabulary has no token for them.
const TAGS: [&str; 4] = ["<think>", "</think>", "<tool_response>", "</tool_response>"];

/// Writes a conversation as `model` would see it, without loading its weights.
///
/// `template` is a built-in template's name or Jinja source, in place of the model's own.
/// `variables` are as [`GenerationOptions::chat_template_kwargs`].
pub fn apply_chat_template(
    model: impl AsRef<Path>,
    messages: &[Message],
    template: Option<&str>,
    add_generation_prompt: bool,
    variables: &serde_json::Map<String, serde_json::Value>,
) -> Result<String> {
    let header = Header::read(&crate::models::resolve(model, |_| Ok(()))?)?;
    let template = Template::new(&Model::load_vocabulary(&header)?, &header, template)?;
    Ok(template
        .write(messages, variables, add_generation_prompt)?
        .0
        .concat())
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

pub(crate) struct Template {
    /// Its source, or a built-in one's name. `None` if the model has no template.
    pub source: Option<String>,
    /// A model whose own template is broken can still take raw prompts.
    format: Option<Result<ChatFormat>>,
    /// How a borrowed template ends a reply, which this model's end tokens may not cover.
    pub end_of_reply: Option<String>,
    pub guard: Arc<Guard>,
}

impl Template {
    pub fn new(model: &Model, header: &Header, chosen: Option<&str>) -> Result<Self> {
        let template = chosen.or(header.text("tokenizer.chat_template"));
        let spell = |token: Option<Token>| {
            String::from_utf8_lossy(&token.map(|token| model.piece(token)).unwrap_or_default())
                .into_owned()
        };
        let make = |source| {
            Ok(ChatFormat::new(
                renderer(source)?,
                &spell(model.bos()),
                &spell(model.eos()),
            ))
        };
        let format: Option<Result<ChatFormat>> = template.map(make);
        let end_of_reply = match (chosen, &format) {
            (Some(_), Some(format)) => format.as_ref().map_err(Clone::clone)?.end_of_reply(),
            _ => None,
        };
        let tags = TAGS
            .iter()
            .filter(|tag| template.is_some_and(|source| source.contains(**tag)));
        let markers = model
            .markers()
            .into_iter()
            .map(|marker| (marker.spelling, marker.control));
        let guard = Arc::new(Guard::new(
            markers.chain(tags.map(|tag| (tag.to_string(), false))),
        )?);
        Ok(Self {
            guard,
            source: template.map(Into::into),
            end_of_reply: end_of_reply.filter(|marker| marker.starts_with(['<', '['])),
            format,
        })
    }

    pub fn write(
        &self,
        messages: &[Message],
        variables: &Variables,
        open_reply: bool,
    ) -> Result<Parts> {
        let missing =
            "this model has no chat template; load it with one, such as template=\"chatml\"";
        let format = self
            .format
            .as_ref()
            .ok_or_else(|| Error::Template(missing.into()))?;
        format
            .as_ref()
            .map_err(Clone::clone)?
            .write(messages, &self.guard, variables, open_reply)
    }
}
