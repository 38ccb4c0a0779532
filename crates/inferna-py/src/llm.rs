//! A loaded model, and a reply in progress.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;

use inferna::{Delta, Llm, Prompt, Result, Token};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::Value;

use crate::asyncio::awaitable;
use crate::convert::{self, Object, data, dump};
use crate::errors::OrRaise;
use crate::options::{ModelKind, Text};
use crate::sampling::Chain;
use crate::wait::{block_on, detached, with_progress};

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Model(pub Llm);

#[pymethods]
impl Model {
    #[new]
    fn new(
        py: Python<'_>,
        model: &Bound<'_, PyAny>,
        options: &Bound<'_, PyDict>,
        on_progress: Py<PyAny>,
    ) -> PyResult<Self> {
        let (load, defaults) = Text::options(options)?;
        let builder = Llm::builder(convert::path("model_path", model)?)
            .options(load)
            .defaults(defaults);
        with_progress(py, on_progress, |report| builder.on_progress(report).load()).map(Self)
    }

    fn start(
        &self,
        py: Python<'_>,
        prompt: &Bound<'_, PyAny>,
        options: &Bound<'_, PyDict>,
        stream: bool,
        chain: Option<&Chain>,
    ) -> PyResult<Generation> {
        let (prompt, (_, options)) = (convert::prompt(prompt).or_raise()?, Text::options(options)?);
        let (llm, has_rule) = (
            self.0.clone(),
            !options.constraints().is_empty() || options.tools.is_some(),
        );
        let start = move |chain: Option<&Chain>| match chain {
            Some(chain) => llm.submit_with(prompt, &options, &chain.0.lock()),
            None if stream => llm.stream(prompt, &options),
            None => llm.submit(prompt, &options),
        };
        // A large rule takes a second to compile, for which Ctrl-C should not wait.
        let started = match chain {
            None if has_rule => block_on(py, inferna::on_thread(|| start(None))),
            _ => detached(py, || start(chain)),
        };
        Ok(Generation(Arc::new(Mutex::new(started?))))
    }

    fn count_tokens(
        &self,
        py: Python<'_>,
        prompt: &Bound<'_, PyAny>,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<usize> {
        let (prompt, (_, options)) = (convert::prompt(prompt).or_raise()?, Text::options(options)?);
        detached(py, || self.0.count_tokens(prompt, &options))
    }

    fn tokenize(
        &self,
        py: Python<'_>,
        text: &Bound<'_, PyAny>,
        add_bos: bool,
        parse_special: bool,
    ) -> PyResult<Vec<Token>> {
        let text = convert::text("text", text).or_raise()?;
        detached(py, || self.0.tokenize(&text, add_bos, parse_special))
    }

    fn detokenize(&self, py: Python<'_>, tokens: &Bound<'_, PyAny>) -> PyResult<String> {
        let tokens: Vec<Token> = data("tokens", tokens)?;
        detached(py, || self.0.detokenize(&tokens))
    }

    fn chat_template(&self) -> PyResult<Option<String>> {
        self.0.chat_template().or_raise()
    }

    fn tool_format(&self) -> PyResult<Option<String>> {
        Ok(self.0.formats().or_raise()?.tool_format)
    }

    fn sees_pictures(&self) -> bool {
        self.0.sees()
    }

    fn score(
        &self,
        py: Python<'_>,
        texts: Object<'_, '_>,
        top_logprobs: Object<'_, '_>,
    ) -> PyResult<String> {
        let prompt = |text| match text {
            Value::String(text) => Ok(Prompt::Text(text)),
            tokens => inferna_core::parse("texts", tokens).map(Prompt::Tokens),
        };
        let texts = data::<Vec<Value>>("texts", texts)?.into_iter().map(prompt);
        let texts = texts.collect::<Result<Vec<_>>>().or_raise()?;
        let scores = block_on(
            py,
            self.0
                .score_async(texts, data("top_logprobs", top_logprobs)?),
        )?;
        Ok(dump(&scores))
    }

    fn n_ctx(&self) -> usize {
        self.0.n_ctx()
    }

    fn status(&self) -> PyResult<String> {
        Ok(dump(&self.0.status().or_raise()?))
    }

    fn bytes_per_token(&self) -> PyResult<BTreeMap<String, u64>> {
        inferna::diagnostics::bytes_per_token(&self.0).or_raise()
    }

    fn load_adapter(
        &self,
        py: Python<'_>,
        path: Object<'_, '_>,
        name: Object<'_, '_>,
        scale: Object<'_, '_>,
    ) -> PyResult<String> {
        let path = convert::path("path", path)?;
        let scale = data("scale", scale)?;
        let name: Option<String> = data("name", name)?;
        detached(py, || self.0.load_adapter(path, name.as_deref(), scale))
    }

    fn set_adapter_scale(
        &self,
        py: Python<'_>,
        name: Object<'_, '_>,
        scale: Object<'_, '_>,
    ) -> PyResult<()> {
        let (name, scale): (String, _) = (data("name", name)?, data("scale", scale)?);
        detached(py, || self.0.set_adapter_scale(&name, scale))
    }

    fn unload_adapter(&self, py: Python<'_>, name: Object<'_, '_>) -> PyResult<()> {
        let name: String = data("name", name)?;
        detached(py, || self.0.unload_adapter(&name))
    }

    fn adapters(&self) -> PyResult<String> {
        Ok(dump(&self.0.adapters().or_raise()?))
    }

    fn save_state(
        &self,
        py: Python<'_>,
        path: Object<'_, '_>,
        conversation: Object<'_, '_>,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<usize> {
        let (path, (_, options)) = (convert::path("path", path)?, Text::options(options)?);
        block_on(
            py,
            self.0
                .save_state_async(&path, convert::prompt(conversation).or_raise()?, &options),
        )
    }

    fn load_state(&self, py: Python<'_>, path: Object<'_, '_>) -> PyResult<usize> {
        block_on(py, self.0.load_state_async(&convert::path("path", path)?))
    }

    fn clear_prefix_cache(&self, py: Python<'_>) -> PyResult<()> {
        block_on(py, self.0.clear_prefix_cache_async())
    }

    fn cache_info(&self) -> String {
        dump(&self.0.cache_info())
    }

    fn cache_clear(&self) {
        self.0.cache_clear();
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}

/// The lock is held only for one poll, so one thread can cancel while another waits.
#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Generation(Arc<Mutex<inferna::Generation>>);

impl Generation {
    /// The kind of the next delta, and its text or JSON.
    fn chunk(&self) -> impl Future<Output = Result<Option<(&'static str, String)>>> + use<> {
        let shared = self.0.clone();
        let pair = |delta| match delta {
            Delta::Text(text) => ("text", text),
            Delta::Reasoning(text) => ("reasoning", text),
            other => ("other", dump(&other)),
        };
        poll_fn(move |cx| {
            pin!(shared.lock().next_part())
                .poll(cx)
                .map(|delta| Ok(delta.transpose()?.map(pair)))
        })
    }

    fn response(&self) -> impl Future<Output = Result<String>> + use<> {
        let shared = self.0.clone();
        poll_fn(move |cx| {
            Pin::new(&mut *shared.lock())
                .poll(cx)
                .map_ok(|response| dump(&response))
        })
    }
}

#[pymethods]
impl Generation {
    fn next(&self, py: Python<'_>) -> PyResult<Option<(&'static str, String)>> {
        block_on(py, self.chunk())
    }

    fn wait(&self, py: Python<'_>) -> PyResult<String> {
        block_on(py, self.response())
    }

    fn next_async<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        awaitable(py, self.chunk())
    }

    fn wait_async<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        awaitable(py, self.response())
    }

    fn cancel(&self) {
        if inferna_core::check_process().is_ok() {
            self.0.lock().cancel();
        }
    }
}
