//! Every call. Its doc comment goes into the header.

use std::path::Path;
use std::sync::Arc;

use inferna::embedding::{EmbedOptions, Embedder, EncoderOptions};
use inferna::sampling::{Sampler, SamplerChain};
use inferna::speech::{Audio, SpeechLoadOptions, TranscribeOptions, Transcriber};
use inferna::{
    Batch, ContextParams, GenerationOptions, Llm, LoadOptions, Message, Model, Response, Result,
    Token,
};
use parking_lot::Mutex;
use serde_json::Value as Data;

use crate::arguments::{Argument, ModelParams, Named};
use crate::ffi::FromC;
use crate::objects::{Context, load};
use crate::results::{Json, Outcome};
use crate::signal::{Signal, wait};
use crate::stream::{Source, Stream, reply};

type Chain = Mutex<SamplerChain>;
type MaybeSignal = Option<Arc<Signal>>;

fn read_messages(messages: &Json) -> Result<Vec<Message>> {
    Message::list_from_json(messages.parse("messages")?)
}

fn transcribe(
    transcriber: &Transcriber,
    audio: Audio,
    options: &TranscribeOptions,
    signal: MaybeSignal,
) -> Result<Arc<Stream>> {
    let start = || transcriber.submit(audio, options).map(Source::Transcript);
    signal.unwrap_or_default().start(start)
}

calls! {
    /// The versions, the CPU's features and the devices, as JSON.
    fn system_info() -> Json {
        Json::of(&inferna::system_info()?)
    }

    /// One value of `json`, by a pointer such as "/tool_calls/0/name". A string comes as its text,
    /// and all else as JSON. Where there is none, or null, `data` is NULL.
    fn json_get(json: Json, pointer: String) -> Option<String> {
        if !pointer.is_empty() && !pointer.starts_with('/') {
            return Err(inferna::Error::argument("pointer", "must start with a slash"));
        }
        Ok(match json.parse::<Data>("json")?.pointer(&pointer) {
            None | Some(Data::Null) => None,
            Some(Data::String(text)) => Some(text.clone()),
            Some(other) => Some(other.to_string()),
        })
    }

    /// Makes a signal. A call that takes one also takes 0, and then cannot be cancelled.
    fn signal_new() -> Arc<Signal> {
        Ok(Arc::default())
    }

    /// Ends the calls and streams that have this signal, and any that get it later, with
    /// `INFERNA_ERROR_CANCELLED`. It takes locks, so do not call it from a POSIX signal's handler.
    fn signal_cancel(signal: Arc<Signal>) {
        signal.cancel();
        Ok(())
    }

    /// Loads a language model by its path, hub id or short name, and fetches it if need be.
    /// `options` say how to load it, and are the defaults of its replies.
    fn llm_load(model: String, options: (LoadOptions, GenerationOptions), signal: MaybeSignal)
        -> Arc<Llm>
    {
        let builder = Llm::builder(model).options(options.0).defaults(options.1);
        load(&signal.unwrap_or_default(), |report| builder.on_progress(report).load())
    }

    /// Answers a prompt. The reply has `text`, `reasoning`, `tool_calls`, `finish_reason` and
    /// `stats`, and the `message` to add to a conversation.
    fn llm_complete(llm: Arc<Llm>, prompt: String, options: GenerationOptions, signal: MaybeSignal)
        -> Json
    {
        reply(&signal.unwrap_or_default().run(|| llm.submit(prompt, &options))?)
    }

    /// As `inferna_llm_complete`, for a list of messages in OpenAI's form.
    fn llm_chat(llm: Arc<Llm>, messages: Json, options: GenerationOptions, signal: MaybeSignal)
        -> Json
    {
        let messages = read_messages(&messages)?;
        reply(&signal.unwrap_or_default().run(|| llm.submit(messages, &options))?)
    }

    /// Starts a reply, as a stream. Each part has one of `text`, `reasoning` and `tool_call`.
    fn llm_stream(llm: Arc<Llm>, prompt: String, options: GenerationOptions, signal: MaybeSignal)
        -> Arc<Stream>
    {
        signal.unwrap_or_default().start(|| llm.stream(prompt, &options).map(Source::Reply))
    }

    /// As `inferna_llm_stream`, for a list of messages.
    fn llm_stream_chat(
        llm: Arc<Llm>, messages: Json, options: GenerationOptions, signal: MaybeSignal,
    ) -> Arc<Stream> {
        let messages = read_messages(&messages)?;
        signal.unwrap_or_default().start(|| llm.stream(messages, &options).map(Source::Reply))
    }

    /// What the engine is doing and has done, as JSON.
    fn llm_status(llm: Arc<Llm>) -> Json {
        Json::of(&llm.status()?)
    }

    /// The JSON value of a reply to `response_format`. One that was cut short is an error.
    fn reply_parse(reply: Json) -> Json {
        let response: Response = reply.parse("reply")?;
        response.parsed::<Data>().map(|_| Json(response.text))
    }

    /// Waits for a stream's next part. At the end, `data` is NULL. Closing a stream stops its work.
    fn stream_next(stream: Arc<Stream>) -> Option<Json> {
        wait(|cx| stream.poll_next(cx))
    }

    /// Waits for the whole reply or transcript, which includes the parts that were read.
    fn stream_result(stream: Arc<Stream>) -> Json {
        wait(|cx| stream.poll_result(cx))
    }

    /// Loads a model that turns texts into vectors.
    fn embedder_load(model: String, options: EncoderOptions, signal: MaybeSignal) -> Arc<Embedder> {
        let open = move |report| Embedder::load_with(model, &options, report);
        load(&signal.unwrap_or_default(), open)
    }

    /// The length of its vectors.
    fn embedder_dimension(embedder: Arc<Embedder>) -> usize {
        Ok(embedder.dimension())
    }

    /// The vector of one text.
    fn embedder_embed(
        embedder: Arc<Embedder>, text: String, options: EmbedOptions, signal: MaybeSignal,
    ) -> Vec<f32> {
        Ok(signal.unwrap_or_default().run(|| embedder.submit(&[text], &options))?.concat())
    }

    /// The vectors of a list of texts, one after another.
    fn embedder_embed_batch(
        embedder: Arc<Embedder>, texts: Json, options: EmbedOptions, signal: MaybeSignal,
    ) -> Vec<f32> {
        let texts: Vec<String> = texts.parse("texts")?;
        Ok(signal.unwrap_or_default().run(|| embedder.submit(&texts, &options))?.concat())
    }

    /// Loads a Whisper model.
    fn transcriber_load(model: String, options: SpeechLoadOptions, signal: MaybeSignal)
        -> Arc<Transcriber>
    {
        let open = move |report| Transcriber::load_with(model, &options, report);
        load(&signal.unwrap_or_default(), open)
    }

    /// Starts to transcribe a file, as a stream. Each part is a segment, with `start`, `end` and
    /// `text`, and the result has `text`, `language`, `duration` and `segments`.
    fn transcriber_stream_file(
        transcriber: Arc<Transcriber>, path: String,
        options: TranscribeOptions, signal: MaybeSignal,
    ) -> Arc<Stream> {
        transcribe(&transcriber, path.into(), &options, signal)
    }

    /// As `inferna_transcriber_stream_file`, for the contents of a file.
    fn transcriber_stream_bytes(
        transcriber: Arc<Transcriber>, file: Vec<u8>,
        options: TranscribeOptions, signal: MaybeSignal,
    ) -> Arc<Stream> {
        transcribe(&transcriber, Audio::from_bytes(file), &options, signal)
    }

    /// As `inferna_transcriber_stream_file`, for one channel of samples from -1 to 1.
    fn transcriber_stream_samples(
        transcriber: Arc<Transcriber>, samples: Vec<f32>, sample_rate: u32,
        options: TranscribeOptions, signal: MaybeSignal,
    ) -> Arc<Stream> {
        transcribe(&transcriber, Audio::from_samples(samples, sample_rate), &options, signal)
    }

    /// Loads weights and a vocabulary, for contexts to share. `params` takes `devices`, `kernels`,
    /// `main_gpu`, `n_gpu_layers`, `split_mode`, `tensor_split` and `use_mmap`.
    fn model_load(model: String, params: ModelParams, signal: MaybeSignal) -> Arc<Model> {
        let open = move |mut report| Model::open(Path::new(&model), &params.0, &mut report);
        load(&signal.unwrap_or_default(), open)
    }

    /// The number of tokens that it knows.
    fn model_vocab_size(model: Arc<Model>) -> usize {
        Ok(model.vocab_size())
    }

    /// The length of the vectors that pass between its layers.
    fn model_embedding_dim(model: Arc<Model>) -> usize {
        Ok(model.n_embd())
    }

    /// The longest sequence that it was trained on.
    fn model_n_ctx_train(model: Arc<Model>) -> usize {
        Ok(model.n_ctx_train())
    }

    /// Whether this token ends a reply.
    fn model_is_end_token(model: Arc<Model>, token: Token) -> bool {
        Ok(model.is_end_token(token))
    }

    /// The tokens of `text`. With `parse_special`, it may spell out control tokens.
    fn model_tokenize(model: Arc<Model>, text: String, add_bos: bool, parse_special: bool)
        -> Vec<Token>
    {
        model.tokenize(&text, add_bos, parse_special)
    }

    /// The text of `tokens`, with control tokens spelled out.
    fn model_detokenize(model: Arc<Model>, tokens: Vec<Token>) -> String {
        model.detokenize(&tokens)
    }

    /// Makes a context, which keeps the weights after the model is closed. `params` takes
    /// `adaptive_threads`, `embeddings`, `n_batch`, `n_ctx`, `n_seq_max` and `n_threads`.
    fn context_new(model: Arc<Model>, params: ContextParams) -> Arc<Context> {
        Context::new(&model, params).map(Arc::new)
    }

    /// The most tokens in all its sequences together.
    fn context_n_ctx(context: Arc<Context>) -> usize {
        context.with(|context| Ok(context.n_ctx()))
    }

    /// As `inferna_llm_complete`, with the samplers of `chain` unless that is 0. The numbered
    /// sequences are left as they are.
    fn context_generate(
        context: Arc<Context>, prompt: String, options: GenerationOptions,
        chain: Option<Arc<Chain>>, signal: MaybeSignal,
    ) -> Json {
        let llm = context.llm()?;
        reply(&signal.unwrap_or_default().run(|| match chain {
            Some(chain) => llm.submit_with(prompt.into(), &options, &chain.lock()),
            None => llm.submit(prompt, &options),
        })?)
    }

    /// The vector of a text. The context must be one for `embeddings`.
    fn context_get_embedding(context: Arc<Context>, text: String) -> Vec<f32> {
        context.with(|context| Ok(context.get_embedding(&text)?.vector))
    }

    /// Adds tokens to the end of one sequence.
    fn context_decode(context: Arc<Context>, sequence: usize, tokens: Vec<Token>) {
        context.with(|context| context.decode(sequence, &tokens))
    }

    /// Adds a batch's tokens to the ends of their sequences. One that is refused adds none.
    fn context_decode_batch(context: Arc<Context>, batch: Batch) {
        context.with(|context| context.decode_batch(&batch))
    }

    /// The tokens of a sequence.
    fn context_tokens(context: Arc<Context>, sequence: usize) -> Vec<Token> {
        context.with(|context| context.tokens(sequence).map(Vec::from))
    }

    /// The model's score for each token that could come next in a sequence.
    fn context_logits(context: Arc<Context>, sequence: usize) -> Vec<f32> {
        context.with(|context| context.logits(sequence).map(Vec::from))
    }

    /// Chooses a sequence's next token. It is not added until it is decoded.
    fn context_sample(context: Arc<Context>, sequence: usize, chain: Arc<Chain>) -> Token {
        context.with(|context| context.sample(sequence, &mut chain.lock()))
    }

    /// Keeps the start of a sequence. A recurrent or sliding-window model keeps all or none.
    fn context_truncate(context: Arc<Context>, sequence: usize, length: usize) {
        context.with(|context| context.truncate(sequence, length))
    }

    /// Empties every sequence.
    fn context_clear(context: Arc<Context>) {
        context.with(|context| {
            context.clear();
            Ok(())
        })
    }

    /// Makes a sampler chain, which draws from the model's own distribution.
    fn chain_new() -> Arc<Chain> {
        Ok(Arc::default())
    }

    /// Adds a step. These are the kinds and their arguments, with the optional ones in brackets:
    /// greedy; dist: seed; temperature: temperature; top_k: k; top_p, min_p, typical: p [min_keep];
    /// top_n_sigma: n; xtc: probability [threshold]; penalties: [last_n repeat frequency presence];
    /// dry: multiplier [base allowed_length]; mirostat: [version tau eta].
    fn chain_add(chain: Arc<Chain>, kind: String, arguments: Named) {
        let sampler = Sampler::named(&kind, arguments)?;
        let mut chain = chain.lock();
        *chain = std::mem::take(&mut *chain).add(sampler);
        Ok(())
    }

    /// Forgets what it has sampled, and returns to its seed.
    fn chain_reset(chain: Arc<Chain>) {
        chain.lock().reset();
        Ok(())
    }

    /// Makes a batch for up to `max_tokens` in all, in sequences numbered below `n_sequences`.
    fn batch_new(max_tokens: usize, n_sequences: usize) -> Arc<Mutex<Batch>> {
        Ok(Arc::new(Batch::new(max_tokens, n_sequences).into()))
    }

    /// Adds tokens to the end of one sequence.
    fn batch_add_sequence(batch: Arc<Mutex<Batch>>, sequence: usize, tokens: Vec<Token>) {
        batch.lock().add_sequence(sequence, &tokens)
    }

    /// The tokens in it.
    fn batch_size(batch: Arc<Mutex<Batch>>) -> usize {
        Ok(batch.lock().len())
    }

    /// Empties it, for the next step.
    fn batch_clear(batch: Arc<Mutex<Batch>>) {
        batch.lock().clear();
        Ok(())
    }
}
