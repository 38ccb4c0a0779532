//! Chooses a model's chat template: its own, a built-in one, or the caller's.

use std::path::Path;
use std::sync::Arc;

use inferna_chat::{
    ChatFormat, Dialect, Escaper, Jinja, Mark, Message, RenderedPrompt, Renderer, Tools, Variables,
};
use inferna_core::{Error, Result, Token, Tokenizer, nearest};
use inferna_llama::{Header, Model, builtin_templates, render_builtin};

/// Tags that templates search messages for, even where the vocabulary has no token for them.
const TAGS: [&str; 4] = ["<think>", "</think>", "<tool_response>", "</tool_response>"];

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
    let written = template.write(messages, None, variables, add_generation_prompt)?;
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

pub(crate) struct Template {
    /// Its source, or a built-in one's name. `None` if the model has no template.
    pub source: Option<String>,
    /// A model whose own template is broken can still take raw prompts.
    format: Result<(ChatFormat, Dialect)>,
    /// How a borrowed template ends a reply, which this model's end tokens may not cover.
    pub end_of_reply: Option<String>,
    pub escaper: Arc<Escaper>,
}

impl Template {
    pub fn new(model: &Arc<Model>, header: &Header, chosen: Option<&str>) -> Result<Self> {
        let template = chosen.or(header.text("tokenizer.chat_template"));
        let spell = |token: Option<Token>| {
            String::from_utf8_lossy(&token.map(|token| model.piece(token)).unwrap_or_default())
                .into_owned()
        };
        let markers = model.markers();
        let make = |source| {
            let format =
                ChatFormat::new(renderer(source)?, &spell(model.bos()), &spell(model.eos()));
            let marks = markers.iter().map(|m| Mark {
                spelling: m.spelling.clone(),
                token: m.token,
                control: m.control,
            });
            let dialect = Dialect::new(&format, source, marks, model.clone());
            Ok((format, dialect))
        };
        let missing =
            "this model has no chat template; load it with one, such as template=\"chatml\"";
        let format = template
            .ok_or_else(|| Error::Template(missing.into()))
            .and_then(make);
        let end_of_reply = match chosen {
            Some(_) => format.as_ref().map_err(Clone::clone)?.0.end_of_reply(),
            None => None,
        };
        let tags = TAGS
            .iter()
            .filter(|tag| template.is_some_and(|source| source.contains(**tag)));
        let markers = markers
            .into_iter()
            .map(|marker| (marker.spelling, marker.control));
        Ok(Self {
            escaper: Arc::new(Escaper::new(
                markers.chain(tags.map(|tag| (tag.to_string(), false))),
            )?),
            source: template.map(Into::into),
            end_of_reply: end_of_reply.filter(|marker| marker.starts_with(['<', '['])),
            format,
        })
    }

    pub fn dialect(&self) -> Result<&Dialect> {
        Ok(&self.format.as_ref().map_err(Clone::clone)?.1)
    }

    pub fn write(
        &self,
        messages: &[Message],
        tools: Option<&Tools>,
        variables: &Variables,
        open_reply: bool,
    ) -> Result<RenderedPrompt> {
        let (format, _) = self.format.as_ref().map_err(Clone::clone)?;
        format.write(messages, tools, &self.escaper, variables, open_reply)
    }
}
