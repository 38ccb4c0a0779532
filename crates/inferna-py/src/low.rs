//! The parts of a model, for `inferna.llama`.

use inferna::Token;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict};

use crate::convert::{self, Object, data, dump};
use crate::errors::OrRaise;
use crate::llm::Model;
use crate::options::{ModelKind, Text};
use crate::sampling::Chain;
use crate::shared::Shared;
use crate::wait::{detached, with_progress};

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Weights(inferna::Model);

#[pymethods]
impl Weights {
    #[new]
    fn new(
        py: Python<'_>,
        model: Object<'_, '_>,
        options: &Bound<'_, PyDict>,
        on_progress: Py<PyAny>,
    ) -> PyResult<Self> {
        let (name, (options, _)) = (convert::path("model_path", model)?, Text::options(options)?);
        with_progress(py, on_progress, |mut report| {
            inferna::Model::open(&name, &options, &mut report)
        })
        .map(Self)
    }

    /// The size of the vocabulary, the width and the window.
    fn sizes(&self) -> (usize, usize, usize) {
        (self.0.vocab_size(), self.0.n_embd(), self.0.n_ctx_train())
    }

    fn is_end_token(&self, token: Object<'_, '_>) -> PyResult<bool> {
        Ok(self.0.is_end_token(data("token", token)?))
    }

    fn tokenize(
        &self,
        py: Python<'_>,
        text: Object<'_, '_>,
        add_bos: bool,
        parse_special: bool,
    ) -> PyResult<Vec<Token>> {
        let text = convert::text("text", text).or_raise()?;
        detached(py, || self.0.tokenize(&text, add_bos, parse_special))
    }

    fn detokenize(&self, tokens: Object<'_, '_>) -> PyResult<String> {
        self.0
            .detokenize(&data::<Vec<_>>("tokens", tokens)?)
            .or_raise()
    }
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Context(Shared<inferna::Context>);

#[pymethods]
impl Context {
    #[new]
    fn new(py: Python<'_>, weights: &Weights, params: &Bound<'_, PyDict>) -> PyResult<Self> {
        let size = |name| {
            params
                .get_item(name)?
                .map_or(Ok(0), |size| data(name, &size))
        };
        let params = inferna::ContextParams {
            n_ctx: size("n_ctx")?,
            n_batch: size("n_batch")?,
            n_seq_max: size("n_seq_max")?,
            n_threads: size("n_threads")?,
            adaptive_threads: params
                .get_item("adaptive_threads")?
                .map_or(Ok(None), |flag| data("adaptive_threads", &flag))?,
            embeddings: params
                .get_item("embeddings")?
                .map_or(Ok(false), |flag| data("embeddings", &flag))?,
        };
        detached(py, || inferna::Context::new(&weights.0, params))
            .map(|context| Self(Shared::new(context)))
    }

    fn n_ctx(&self, py: Python<'_>) -> PyResult<usize> {
        self.0.with(py, |context| Ok(context.n_ctx()))
    }

    fn get_embedding<'py>(
        &self,
        py: Python<'py>,
        text: Object<'_, '_>,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        let text = convert::text("text", text).or_raise()?;
        Ok(convert::floats_to_bytes(
            py,
            &self
                .0
                .with(py, |context| context.get_embedding(&text))?
                .vector,
        ))
    }

    fn llm(&self, py: Python<'_>) -> PyResult<Model> {
        self.0.with(py, |context| context.llm().cloned()).map(Model)
    }

    fn decode(
        &self,
        py: Python<'_>,
        sequence: Object<'_, '_>,
        tokens: Object<'_, '_>,
    ) -> PyResult<()> {
        let (sequence, tokens): (_, Vec<_>) =
            (data("sequence", sequence)?, data("tokens", tokens)?);
        self.0.with(py, |context| context.decode(sequence, &tokens))
    }

    fn decode_batch(&self, py: Python<'_>, batch: &Batch) -> PyResult<()> {
        let batch = batch.0.lock().clone();
        self.0.with(py, |context| context.decode_batch(&batch))
    }

    fn tokens(&self, py: Python<'_>, sequence: Object<'_, '_>) -> PyResult<Vec<Token>> {
        let sequence = data("sequence", sequence)?;
        self.0
            .with(py, |context| context.tokens(sequence).map(Vec::from))
    }

    fn logits<'py>(
        &self,
        py: Python<'py>,
        sequence: Object<'_, '_>,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        let sequence = data("sequence", sequence)?;
        let logits = self
            .0
            .with(py, |context| context.logits(sequence).map(Vec::from))?;
        Ok(convert::floats_to_bytes(py, &logits))
    }

    fn sample(&self, py: Python<'_>, sequence: Object<'_, '_>, chain: &Chain) -> PyResult<Token> {
        let sequence = data("sequence", sequence)?;
        self.0
            .with(py, |context| context.sample(sequence, &mut chain.0.lock()))
    }

    fn truncate(
        &self,
        py: Python<'_>,
        sequence: Object<'_, '_>,
        length: Object<'_, '_>,
    ) -> PyResult<()> {
        let (sequence, length) = (data("sequence", sequence)?, data("length", length)?);
        self.0
            .with(py, |context| context.truncate(sequence, length))
    }

    fn clear(&self, py: Python<'_>) -> PyResult<()> {
        self.0.with(py, |context| {
            context.clear();
            Ok(())
        })
    }

    fn close(&self, py: Python<'_>) {
        self.0.close(py);
    }
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Batch(Mutex<inferna::Batch>);

#[pymethods]
impl Batch {
    #[new]
    fn new(max_tokens: Object<'_, '_>, n_sequences: Object<'_, '_>) -> PyResult<Self> {
        Ok(Self(
            inferna::Batch::new(
                data("max_tokens", max_tokens)?,
                data("n_sequences", n_sequences)?,
            )
            .into(),
        ))
    }

    fn add_sequence(&self, sequence: Object<'_, '_>, tokens: Object<'_, '_>) -> PyResult<()> {
        let (sequence, tokens): (_, Vec<_>) =
            (data("sequence", sequence)?, data("tokens", tokens)?);
        self.0.lock().add_sequence(sequence, &tokens).or_raise()
    }

    fn size(&self) -> usize {
        self.0.lock().len()
    }

    fn clear(&self) {
        self.0.lock().clear();
    }
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Speculative(Shared<inferna::Speculative>);

#[pymethods]
impl Speculative {
    #[new]
    fn new(
        py: Python<'_>,
        params: Object<'_, '_>,
        target: &Context,
        draft: Option<&Context>,
    ) -> PyResult<Self> {
        let given = |name| params.getattr(name);
        let params = inferna::SpeculativeParams {
            n_max: data("n_max", &given("n_max")?)?,
            n_min: data("n_min", &given("n_min")?)?,
            p_min: data("p_min", &given("p_min")?)?,
        };
        let start = |target: &inferna::Context, draft: Option<&inferna::Context>| {
            inferna::Speculative::new(params.clone(), target, draft)
        };
        // Two contexts are locked in the order of their addresses, so that no two calls deadlock.
        let started = detached(py, || match draft {
            None => target.0.lock(|target| start(target, None)),
            Some(draft) => match std::ptr::from_ref(target).cmp(&std::ptr::from_ref(draft)) {
                std::cmp::Ordering::Equal => target.0.lock(|both| start(both, Some(both))),
                std::cmp::Ordering::Less => target
                    .0
                    .lock(|target| draft.0.lock(|draft| start(target, Some(draft)))),
                std::cmp::Ordering::Greater => draft
                    .0
                    .lock(|draft| target.0.lock(|target| start(target, Some(draft)))),
            },
        });
        started.map(|speculative| Self(Shared::new(speculative)))
    }

    fn draft(
        &self,
        py: Python<'_>,
        prompt_tokens: Object<'_, '_>,
        last_token: Object<'_, '_>,
    ) -> PyResult<Vec<Token>> {
        let (tokens, last): (Vec<_>, _) = (
            data("prompt_tokens", prompt_tokens)?,
            data("last_token", last_token)?,
        );
        self.0
            .with(py, |speculative| speculative.draft(&tokens, last))
    }

    fn close(&self, py: Python<'_>) {
        self.0.close(py);
    }
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Ngrams(Mutex<inferna::NgramCache>);

#[pymethods]
impl Ngrams {
    #[new]
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn update(
        &self,
        tokens: Object<'_, '_>,
        ngram_min: Object<'_, '_>,
        ngram_max: Object<'_, '_>,
    ) -> PyResult<()> {
        let (tokens, least, most): (Vec<_>, _, _) = (
            data("tokens", tokens)?,
            data("ngram_min", ngram_min)?,
            data("ngram_max", ngram_max)?,
        );
        self.0.lock().update(&tokens, least, most).or_raise()
    }

    fn draft(&self, tokens: Object<'_, '_>, n_draft: Object<'_, '_>) -> PyResult<Vec<Token>> {
        let (tokens, most): (Vec<_>, _) = (data("tokens", tokens)?, data("n_draft", n_draft)?);
        self.0.lock().draft(&tokens, most).or_raise()
    }

    fn size(&self) -> usize {
        self.0.lock().len()
    }

    fn clear(&self) {
        self.0.lock().clear();
    }
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Gguf(Mutex<inferna::GgufContext>);

#[pymethods]
impl Gguf {
    #[new]
    fn new(py: Python<'_>, path: Object<'_, '_>) -> PyResult<Self> {
        let path = convert::path("path", path)?;
        detached(py, || inferna::GgufContext::from_file(path)).map(|file| Self(file.into()))
    }

    fn metadata(&self) -> String {
        dump(&self.0.lock().metadata())
    }

    fn tensors(&self) -> String {
        dump(&self.0.lock().tensors())
    }

    fn get(&self, key: Object<'_, '_>) -> PyResult<String> {
        let key: String = data("key", key)?;
        Ok(dump(&self.0.lock().get(&key)))
    }

    fn set(&self, key: Object<'_, '_>, value: Object<'_, '_>) -> PyResult<()> {
        let key: String = data("key", key)?;
        let value = convert::json(&key, value).or_raise()?;
        self.0.lock().set(&key, value).or_raise()
    }

    fn remove(&self, key: Object<'_, '_>) -> PyResult<bool> {
        let key: String = data("key", key)?;
        self.0.lock().remove(&key).or_raise()
    }

    fn write(&self, py: Python<'_>, path: Object<'_, '_>) -> PyResult<()> {
        let path = convert::path("path", path)?;
        detached(py, || self.0.lock().write_to_file(path))
    }
}

#[pyfunction]
pub(crate) fn json_schema_to_grammar(py: Python<'_>, schema: Object<'_, '_>) -> PyResult<String> {
    let schema = convert::json("schema", schema).or_raise()?;
    detached(py, || inferna::json_schema_to_grammar(&schema))
}

#[pyfunction]
pub(crate) fn answer_rule(py: Python<'_>, schema: Object<'_, '_>) -> PyResult<String> {
    let schema = convert::json("answer_type", schema).or_raise()?;
    detached(py, || inferna::answer_rule(&schema))
}

#[pyfunction]
pub(crate) fn tool_rules(
    py: Python<'_>,
    schemas: Object<'_, '_>,
) -> PyResult<(String, Vec<inferna::ToolRules>)> {
    let schemas = convert::json("tools", schemas).or_raise()?;
    detached(py, || {
        inferna::tool_rules(schemas.as_array().map_or(&[], Vec::as_slice))
    })
}

#[pyfunction]
pub(crate) fn schema_fault(py: Python<'_>, schema: Object<'_, '_>) -> PyResult<Option<String>> {
    let schema = convert::json("parameters", schema).or_raise()?;
    detached(py, || inferna::schema_fault(&schema))
}

#[pyfunction]
pub(crate) fn misfit(
    py: Python<'_>,
    schema: Object<'_, '_>,
    value: Object<'_, '_>,
) -> PyResult<Option<String>> {
    let (schema, value) = (
        convert::json("schema", schema).or_raise()?,
        convert::json("value", value).or_raise()?,
    );
    detached(py, || inferna::misfit(&schema, &value))
}
