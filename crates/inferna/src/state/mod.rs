//! Saves the KV cache of a conversation, so that another process need not prefill it again.

mod file;

use std::fs::File;
use std::future::poll_fn;
use std::path::Path;
use std::sync::Arc;

use inferna_core::{
    Error, Event, GenerationOptions, Request, Result, Task, common_prefix, is_media,
};

use self::file::Description;
use crate::{Llm, Message, Prompt, Role, adapters};

impl Llm {
    /// Writes the model's KV cache for a conversation to a file, and returns its length in tokens.
    ///
    /// Any part that is not cached is prefilled first. `options` are those of the turns to come,
    /// since tools and adapters change the KV cache. The file does not hold the messages.
    pub fn save_state(
        &self,
        path: impl AsRef<Path>,
        conversation: impl Into<Prompt>,
        options: &GenerationOptions,
    ) -> Result<usize> {
        pollster::block_on(self.save_state_async(path.as_ref(), conversation.into(), options))
    }

    /// Puts a saved conversation in the KV cache, and returns its length in tokens. A request that
    /// goes on with it finds it there. The model and its adapters must be those that saved it.
    pub fn load_state(&self, path: impl AsRef<Path>) -> Result<usize> {
        pollster::block_on(self.load_state_async(path.as_ref()))
    }

    #[doc(hidden)]
    pub async fn save_state_async(
        &self,
        path: &Path,
        conversation: Prompt,
        options: &GenerationOptions,
    ) -> Result<usize> {
        let request = self.settled_part(conversation, options)?;
        let description = Description {
            model_name: self.name(),
            model_fingerprint: self.model.fingerprint.clone(),
            model_checksum: Some(self.preprocessor()?.model.checksum()?),
            adapters: adapters::recipe(&request.adapters),
            engine_format: self.model.state_format.clone(),
            tokens: request.prompt.clone(),
        };
        let state = self.perform(Task::Save, request).await?;
        inferna_hub::write_atomically(path, |draft| {
            File::create(draft)
                .and_then(|out| file::write(out, &description, &state))
                .map_err(Error::at(path))
        })?;
        Ok(description.tokens.len())
    }

    #[doc(hidden)]
    pub async fn load_state_async(&self, path: &Path) -> Result<usize> {
        let preprocessor = self.preprocessor()?;
        if !self.model.prefix_caching {
            return Err(Error::argument(
                "prefix_cache",
                "is off, so a saved state would never be used",
            ));
        }
        let refuse = |what: String| Error::argument("state", format!("{} {what}", path.display()));
        let (saved, state) =
            file::read(File::open(path).map_err(Error::at(path))?).map_err(refuse)?;
        if saved.model_fingerprint != self.model.fingerprint
            || (saved.model_checksum.is_some()
                && saved.model_checksum != Some(preprocessor.model.checksum()?))
        {
            let theirs = saved.model_name;
            let ours = self.name();
            return Err(refuse(format!(
                "was saved by {theirs}, and this is {ours} with other weights"
            )));
        }
        let adapters = preprocessor.adapters.follow(&saved.adapters);
        let adapters = adapters
            .ok_or_else(|| refuse("was saved with an adapter that is not loaded".into()))?;
        preprocessor.model.check_tokens(
            "state",
            saved
                .tokens
                .iter()
                .copied()
                .filter(|&token| !is_media(token)),
        )?;
        let mut request = Request {
            prompt: saved.tokens,
            adapters,
            ..Request::default()
        };
        if saved.engine_format == self.model.state_format {
            match self
                .perform(Task::Restore(Arc::new(state)), request.clone())
                .await
            {
                Err(Error::InvalidModel(_)) => {}
                outcome => return outcome.map(|_| request.prompt.len()),
            }
        }
        tracing::warn!(
            "{} was saved with other cache settings or another release, so it is read again",
            path.display()
        );
        // The file has no images. They are read when the conversation brings them.
        let len = request
            .prompt
            .iter()
            .take_while(|&&token| !is_media(token))
            .count();
        request.prompt.truncate(len);
        if len > 0 {
            self.perform(Task::Save, request).await?;
        }
        Ok(len)
    }

    fn name(&self) -> String {
        let info = self.info();
        let name = info
            .metadata
            .get("general.name")
            .and_then(|name| name.as_str());
        let name = name.map_or_else(
            || info.path.file_stem().unwrap_or_default().to_string_lossy(),
            Into::into,
        );
        format!("{name} {}", info.file_type.unwrap_or_default())
            .trim_end()
            .into()
    }

    /// The start of every prompt that goes on with this conversation. A KV cache that cannot roll
    /// back is of use only if it ends within that.
    fn settled_part(&self, conversation: Prompt, options: &GenerationOptions) -> Result<Request> {
        let raw = options
            .raw
            .or(self.defaults.raw)
            .unwrap_or(self.chat_template()?.is_none());
        let messages = match conversation {
            Prompt::Text(text) if !raw => vec![Message::user(text)],
            Prompt::Chat(messages) if !messages.is_empty() => messages,
            other => return Ok(self.job(other, options)?.request),
        };
        let sequels = match messages[messages.len() - 1].role() {
            Role::User | Role::Tool => [vec![], vec![Message::assistant("a"), Message::user("b")]],
            _ => [vec![Message::user("a")], vec![Message::user("b")]],
        };
        let [first, second] =
            sequels.map(|sequel| self.job([&messages[..], &sequel].concat().into(), options));
        let mut request = first?.request;
        let len = common_prefix(&request.prompt, &second?.request.prompt);
        request.prompt.truncate(len);
        request.spans.retain(|span| span.cells.end <= len);
        Ok(request)
    }

    /// Returns the state that the task sends, if any.
    async fn perform(&self, task: Task, request: Request) -> Result<Vec<u8>> {
        let Request {
            prompt,
            spans,
            adapters,
            ..
        } = request;
        let request = Request {
            prompt,
            spans,
            adapters,
            task,
            ..Request::default()
        };
        let mut events = self
            .model
            .engine
            .submit(request, self.preprocessor()?.model.clone())?;
        let mut state = Vec::new();
        while let Event::State(bytes) = poll_fn(|cx| events.poll_next(cx)).await? {
            state = bytes;
        }
        Ok(state)
    }
}
