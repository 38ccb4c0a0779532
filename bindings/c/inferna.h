// inferna's C interface. Written by `make generate` from the declarations in Rust. Do not edit.
//
// A call returns NULL or an error. After an error its result is zero, and needs no freeing.
// Any thread may make any call with any handle, and calls that overlap on one model are batched.
// Arguments are copied. Text is UTF-8, and options and results are JSON.

#ifndef INFERNA_H
#define INFERNA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Compare it with `inferna_abi_version()`.
#define INFERNA_ABI_VERSION 1

/// An object, until `inferna_close`. No object has 0, and none has the handle of an earlier one.
typedef uint64_t inferna_handle;

/// JSON text. For options, NULL leaves each at its default.
typedef const char *inferna_json;

/// A result. A zero follows its `size` bytes. Give its `data` to `inferna_free`.
typedef struct inferna_text {
    const char *data;
    size_t size;
} inferna_text;

/// Token ids. Give the `data` of a result to `inferna_free`.
typedef struct inferna_tokens {
    const uint32_t *data;
    size_t size;
} inferna_tokens;

/// A vector, logits or samples. Give the `data` of a result to `inferna_free`.
typedef struct inferna_floats {
    const float *data;
    size_t size;
} inferna_floats;

/// The contents of a file.
typedef struct inferna_bytes {
    const uint8_t *data;
    size_t size;
} inferna_bytes;

/// The kinds of errors. More may be added.
enum inferna_code {
    /// An argument is unknown, or has a value that cannot be honoured. The message names it.
    INFERNA_ERROR_INVALID_ARGUMENT = 2,
    /// The prompt leaves no room for a reply.
    INFERNA_ERROR_CONTEXT_OVERFLOW = 3,
    /// No file, folder, repository or short name matches.
    INFERNA_ERROR_MODEL_NOT_FOUND = 4,
    /// The model is damaged, or of a kind that cannot do what was asked.
    INFERNA_ERROR_INVALID_MODEL = 5,
    /// The hub could not be reached, or refused.
    INFERNA_ERROR_DOWNLOAD = 6,
    /// A file could not be read or written.
    INFERNA_ERROR_FILE = 7,
    /// The chat template is missing or broken, or refuses the conversation.
    INFERNA_ERROR_TEMPLATE = 8,
    /// A reply does not fit its schema.
    INFERNA_ERROR_PARSE = 9,
    /// This CPU lacks instructions that this build needs.
    INFERNA_ERROR_UNSUPPORTED_CPU = 10,
    /// There is too little free memory.
    INFERNA_ERROR_OUT_OF_MEMORY = 11,
    /// The object, or the model that it runs on, was closed.
    INFERNA_ERROR_CLOSED = 12,
    /// The caller cancelled the work.
    INFERNA_ERROR_CANCELLED = 13,
    /// The process was forked after a model was loaded.
    INFERNA_ERROR_FORK = 14,
    /// The engine failed for a reason that the caller did not cause.
    INFERNA_ERROR_ENGINE = 1,
};

/// Give it to `inferna_free`, which frees its message too.
typedef struct inferna_error {
    /// One of `inferna_code`.
    int32_t code;
    const char *message;
} inferna_error;

/// The library's `INFERNA_ABI_VERSION`. It rises when a function changes, but not for a new one.
uint32_t inferna_abi_version(void);

/// The library's own copy of this header, for a foreign function interface. Do not free it.
const char *inferna_header(void);

/// Frees an error, or the `data` of a result. It takes NULL.
void inferna_free(const void *memory);

/// Frees an object, whose running and later calls get `INFERNA_ERROR_CLOSED`. It does nothing to 0
/// or to a handle that is closed. What is still open at exit is closed then.
void inferna_close(inferna_handle handle);

/// The versions, the CPU's features and the devices, as JSON.
inferna_error *inferna_system_info(inferna_text *result);

/// One value of `json`, by a pointer such as "/tool_calls/0/name". A string comes as its text,
/// and all else as JSON. Where there is none, or null, `data` is NULL.
inferna_error *inferna_json_get(inferna_json json, const char *pointer, inferna_text *result);

/// Makes a signal. A call that takes one also takes 0, and then cannot be cancelled.
inferna_error *inferna_signal_new(inferna_handle *result);

/// Ends the calls and streams that have this signal, and any that get it later, with
/// `INFERNA_ERROR_CANCELLED`. It takes locks, so do not call it from a POSIX signal's handler.
inferna_error *inferna_signal_cancel(inferna_handle signal);

/// Loads a language model by its path, hub id or short name, and fetches it if need be.
/// `options` say how to load it, and are the defaults of its replies.
inferna_error *inferna_llm_load(
    const char *model,
    inferna_json options,
    inferna_handle signal,
    inferna_handle *result);

/// Answers a prompt. The reply has `text`, `reasoning`, `tool_calls`, `finish_reason` and
/// `stats`, and the `message` to add to a conversation.
inferna_error *inferna_llm_complete(
    inferna_handle llm,
    const char *prompt,
    inferna_json options,
    inferna_handle signal,
    inferna_text *result);

/// As `inferna_llm_complete`, for a list of messages in OpenAI's form.
inferna_error *inferna_llm_chat(
    inferna_handle llm,
    inferna_json messages,
    inferna_json options,
    inferna_handle signal,
    inferna_text *result);

/// Starts a reply, as a stream. Each part has one of `text`, `reasoning` and `tool_call`.
inferna_error *inferna_llm_stream(
    inferna_handle llm,
    const char *prompt,
    inferna_json options,
    inferna_handle signal,
    inferna_handle *result);

/// As `inferna_llm_stream`, for a list of messages.
inferna_error *inferna_llm_stream_chat(
    inferna_handle llm,
    inferna_json messages,
    inferna_json options,
    inferna_handle signal,
    inferna_handle *result);

/// What the engine is doing and has done, as JSON.
inferna_error *inferna_llm_status(inferna_handle llm, inferna_text *result);

/// The JSON value of a reply to `response_format`. One that was cut short is an error.
inferna_error *inferna_reply_parse(inferna_json reply, inferna_text *result);

/// Waits for a stream's next part. At the end, `data` is NULL. Closing a stream stops its work.
inferna_error *inferna_stream_next(inferna_handle stream, inferna_text *result);

/// Waits for the whole reply or transcript, which includes the parts that were read.
inferna_error *inferna_stream_result(inferna_handle stream, inferna_text *result);

/// Loads a model that turns texts into vectors.
inferna_error *inferna_embedder_load(
    const char *model,
    inferna_json options,
    inferna_handle signal,
    inferna_handle *result);

/// The length of its vectors.
inferna_error *inferna_embedder_dimension(inferna_handle embedder, int64_t *result);

/// The vector of one text.
inferna_error *inferna_embedder_embed(
    inferna_handle embedder,
    const char *text,
    inferna_json options,
    inferna_handle signal,
    inferna_floats *result);

/// The vectors of a list of texts, one after another.
inferna_error *inferna_embedder_embed_batch(
    inferna_handle embedder,
    inferna_json texts,
    inferna_json options,
    inferna_handle signal,
    inferna_floats *result);

/// Loads a Whisper model.
inferna_error *inferna_transcriber_load(
    const char *model,
    inferna_json options,
    inferna_handle signal,
    inferna_handle *result);

/// Starts to transcribe a file, as a stream. Each part is a segment, with `start`, `end` and
/// `text`, and the result has `text`, `language`, `duration` and `segments`.
inferna_error *inferna_transcriber_stream_file(
    inferna_handle transcriber,
    const char *path,
    inferna_json options,
    inferna_handle signal,
    inferna_handle *result);

/// As `inferna_transcriber_stream_file`, for the contents of a file.
inferna_error *inferna_transcriber_stream_bytes(
    inferna_handle transcriber,
    inferna_bytes file,
    inferna_json options,
    inferna_handle signal,
    inferna_handle *result);

/// As `inferna_transcriber_stream_file`, for one channel of samples from -1 to 1.
inferna_error *inferna_transcriber_stream_samples(
    inferna_handle transcriber,
    inferna_floats samples,
    int64_t sample_rate,
    inferna_json options,
    inferna_handle signal,
    inferna_handle *result);

/// Loads weights and a vocabulary, for contexts to share. `params` takes `devices`, `kernels`,
/// `main_gpu`, `n_gpu_layers`, `split_mode`, `tensor_split` and `use_mmap`.
inferna_error *inferna_model_load(
    const char *model,
    inferna_json params,
    inferna_handle signal,
    inferna_handle *result);

/// The number of tokens that it knows.
inferna_error *inferna_model_vocab_size(inferna_handle model, int64_t *result);

/// The length of the vectors that pass between its layers.
inferna_error *inferna_model_embedding_dim(inferna_handle model, int64_t *result);

/// The longest sequence that it was trained on.
inferna_error *inferna_model_n_ctx_train(inferna_handle model, int64_t *result);

/// Whether this token ends a reply.
inferna_error *inferna_model_is_end_token(inferna_handle model, int64_t token, bool *result);

/// The tokens of `text`. With `parse_special`, it may spell out control tokens.
inferna_error *inferna_model_tokenize(
    inferna_handle model,
    const char *text,
    bool add_bos,
    bool parse_special,
    inferna_tokens *result);

/// The text of `tokens`, with control tokens spelled out.
inferna_error *inferna_model_detokenize(
    inferna_handle model,
    inferna_tokens tokens,
    inferna_text *result);

/// Makes a context, which keeps the weights after the model is closed. `params` takes
/// `adaptive_threads`, `embeddings`, `n_batch`, `n_ctx`, `n_seq_max` and `n_threads`.
inferna_error *inferna_context_new(
    inferna_handle model,
    inferna_json params,
    inferna_handle *result);

/// The most tokens in all its sequences together.
inferna_error *inferna_context_n_ctx(inferna_handle context, int64_t *result);

/// As `inferna_llm_complete`, with the samplers of `chain` unless that is 0. The numbered
/// sequences are left as they are.
inferna_error *inferna_context_generate(
    inferna_handle context,
    const char *prompt,
    inferna_json options,
    inferna_handle chain,
    inferna_handle signal,
    inferna_text *result);

/// The vector of a text. The context must be one for `embeddings`.
inferna_error *inferna_context_get_embedding(
    inferna_handle context,
    const char *text,
    inferna_floats *result);

/// Adds tokens to the end of one sequence.
inferna_error *inferna_context_decode(
    inferna_handle context,
    int64_t sequence,
    inferna_tokens tokens);

/// Adds a batch's tokens to the ends of their sequences. One that is refused adds none.
inferna_error *inferna_context_decode_batch(inferna_handle context, inferna_handle batch);

/// The tokens of a sequence.
inferna_error *inferna_context_tokens(
    inferna_handle context,
    int64_t sequence,
    inferna_tokens *result);

/// The model's score for each token that could come next in a sequence.
inferna_error *inferna_context_logits(
    inferna_handle context,
    int64_t sequence,
    inferna_floats *result);

/// Chooses a sequence's next token. It is not added until it is decoded.
inferna_error *inferna_context_sample(
    inferna_handle context,
    int64_t sequence,
    inferna_handle chain,
    int64_t *result);

/// Keeps the start of a sequence. A recurrent or sliding-window model keeps all or none.
inferna_error *inferna_context_truncate(inferna_handle context, int64_t sequence, int64_t length);

/// Empties every sequence.
inferna_error *inferna_context_clear(inferna_handle context);

/// Makes a sampler chain, which draws from the model's own distribution.
inferna_error *inferna_chain_new(inferna_handle *result);

/// Adds a step. These are the kinds and their arguments, with the optional ones in brackets:
/// greedy; dist: seed; temperature: temperature; top_k: k; top_p, min_p, typical: p [min_keep];
/// top_n_sigma: n; xtc: probability [threshold]; penalties: [last_n repeat frequency presence];
/// dry: multiplier [base allowed_length]; mirostat: [version tau eta].
inferna_error *inferna_chain_add(inferna_handle chain, const char *kind, inferna_json arguments);

/// Forgets what it has sampled, and returns to its seed.
inferna_error *inferna_chain_reset(inferna_handle chain);

/// Makes a batch for up to `max_tokens` in all, in sequences numbered below `n_sequences`.
inferna_error *inferna_batch_new(int64_t max_tokens, int64_t n_sequences, inferna_handle *result);

/// Adds tokens to the end of one sequence.
inferna_error *inferna_batch_add_sequence(
    inferna_handle batch,
    int64_t sequence,
    inferna_tokens tokens);

/// The tokens in it.
inferna_error *inferna_batch_size(inferna_handle batch, int64_t *result);

/// Empties it, for the next step.
inferna_error *inferna_batch_clear(inferna_handle batch);

#ifdef __cplusplus
}
#endif

#endif
