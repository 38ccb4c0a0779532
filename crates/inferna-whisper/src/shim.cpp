// whisper.cpp's encoder and decoder, a step at a time.
//
// Its own loop, `whisper_full`, runs the encoder a second time to find the language, cannot be
// stopped inside a pass, and cannot give way to other models. The steps are static functions, so
// its source is included here.

#include "whisper.cpp"

#include "guard.h"

#include <utility>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace {

struct Engine {
    whisper_context * context;
    // For the spectrogram. The runtime chooses the threads of graphs.
    int threads;
    // Each alignment head's layer, and its place in that layer.
    std::vector<std::pair<int, int>> heads;
    // Made when first needed.
    whisper_state * state = nullptr;
};

template <typename Call> bool guarded(Call call) {
    return inferna::guarded<bool>(false, false, call);
}

// The heads whose attention follows the audio. A file does not list them, so its shape must tell.
whisper_alignment_heads_preset alignment_heads(whisper_context * context) {
    const auto & shape = context->model.hparams;
    const int multilingual = whisper_is_multilingual(context);
    const auto is = [&](int layers, int heads) { return shape.n_text_layer == layers && shape.n_text_head == heads; };
    if (is(4, 6)) return multilingual ? WHISPER_AHEADS_TINY : WHISPER_AHEADS_TINY_EN;
    if (is(6, 8)) return multilingual ? WHISPER_AHEADS_BASE : WHISPER_AHEADS_BASE_EN;
    if (is(12, 12)) return multilingual ? WHISPER_AHEADS_SMALL : WHISPER_AHEADS_SMALL_EN;
    if (is(24, 16)) return multilingual ? WHISPER_AHEADS_MEDIUM : WHISPER_AHEADS_MEDIUM_EN;
    if (is(32, 20)) return shape.n_mels == 128 ? WHISPER_AHEADS_LARGE_V3 : WHISPER_AHEADS_LARGE_V2;
    return is(4, 20) ? WHISPER_AHEADS_LARGE_V3_TURBO : WHISPER_AHEADS_N_TOP_MOST;
}

// Takes the alignment heads' queries out of a pass of the decoder.
struct Queries {
    const Engine & engine;
    float * out;
    size_t taken = 0;

    static bool watch(ggml_tensor * node, bool is_asking, void * self) {
        auto & queries = *static_cast<Queries *>(self);
        const auto & heads = queries.engine.heads;
        const auto & model = queries.engine.context->model;
        const auto is_next = [&] {
            return queries.taken < heads.size() && node->op == GGML_OP_ADD &&
                   node->src[1] == model.layers_decoder[heads[queries.taken].first].cross_attn_q_b;
        };
        if (is_asking) {
            return is_next();
        }
        std::vector<float> all(ggml_nelements(node));
        ggml_backend_tensor_get(node, all.data(), 0, ggml_nbytes(node));
        const int size = model.hparams.n_text_state / model.hparams.n_text_head;
        for (; is_next(); queries.taken++) {
            for (int token = 0; token < node->ne[1]; token++) {
                queries.out = std::copy_n(&all[token * node->ne[0] + heads[queries.taken].second * size], size, queries.out);
            }
        }
        // The later layers and the logits are not needed.
        return queries.taken < heads.size();
    }
};

}  // namespace

extern "C" {

// `gpu` counts ggml's GPUs, and is negative for the CPU.
Engine * inferna_whisper_load(const char * path, ggml_log_callback log, int threads, int gpu) {
    whisper_log_set(log, nullptr);
    whisper_context_params params = whisper_context_default_params();
    params.use_gpu = gpu >= 0;
    params.gpu_device = gpu;
    whisper_context * context = nullptr;
    guarded([&] { return context = whisper_init_from_file_with_params_no_state(path, params); });
    if (!context) {
        return nullptr;
    }
    context->params.dtw_aheads_preset = alignment_heads(context);
    context->params.dtw_n_top = 1;
    context->params.flash_attn = true;
    auto * engine = new Engine{context, threads};
    const auto & shape = context->model.hparams;
    for (int layer = 0; layer < shape.n_text_layer; layer++) {
        for (int head : get_alignment_heads_by_layer(context->params, layer, shape.n_text_layer, shape.n_text_head)) {
            engine->heads.emplace_back(layer, head);
        }
    }
    return engine;
}

void inferna_whisper_free(Engine * engine) {
    whisper_free_state(engine->state);
    whisper_free(engine->context);
    delete engine;
#ifdef __GLIBC__
    // glibc would keep over a hundred megabytes for later.
    malloc_trim(0);
#endif
}

whisper_context * inferna_whisper_context(Engine * engine) {
    return engine->context;
}

int inferna_whisper_tokenize(Engine * engine, const char * text, int32_t * tokens, int room) {
    int count = -1;
    guarded([&] { return count = whisper_tokenize(engine->context, text, tokens, room), true; });
    return count;
}

int inferna_whisper_alignment_heads(Engine * engine) {
    return engine->heads.size();
}

// Makes room for this many sequences.
bool inferna_whisper_prepare(Engine * engine, int sequences) {
    return guarded([&] {
        whisper_context * context = engine->context;
        whisper_state *& state = engine->state;
        if (!state && !(state = whisper_init_state(context))) {
            return false;
        }
        if (state->kv_self_n_dec < sequences) {
            const auto & shape = context->model.hparams;
            whisper_kv_cache larger;
            if (!whisper_kv_cache_init(larger, state->backends[0], context->itype, shape.n_text_state, shape.n_text_layer, 512 * (sequences + 1))) {
                return false;
            }
            whisper_kv_cache_free(state->kv_self);
            state->kv_self = std::move(larger);
            state->kv_self_n_dec = sequences;
        }
        return true;
    });
}

bool inferna_whisper_encode(Engine * engine, const float * samples, int count, int positions) {
    whisper_state & state = *engine->state;
    // Flash attention reads past the last position to a multiple of 256, without a mask.
    if (positions % 256 && positions != state.exp_n_audio_ctx) {
        whisper_kv_cache_clear(state.kv_pad);
        whisper_kv_cache_clear(state.kv_cross);
    }
    state.exp_n_audio_ctx = positions;
    return guarded([&] {
        return whisper_pcm_to_mel_with_state(engine->context, &state, samples, count, engine->threads) == 0 &&
               whisper_encode_internal(*engine->context, state, 0, engine->threads, nullptr, nullptr);
    });
}

// Adds each token at its position in its sequence. Returns a row of logits for each of the last `outputs`.
const float * inferna_whisper_decode(Engine * engine, const int32_t (*entries)[3], int count, int outputs) {
    whisper_state & state = *engine->state;
    whisper_batch & batch = state.batch;
    batch.n_tokens = count;
    for (int i = 0; i < count; i++) {
        batch.token[i] = entries[i][0];
        batch.pos[i] = entries[i][1];
        batch.seq_id[i][0] = entries[i][2];
        batch.n_seq_id[i] = 1;
        batch.logits[i] = i >= count - outputs;
    }
    const bool done = guarded([&] { return whisper_decode_internal(*engine->context, state, batch, engine->threads, false, nullptr, nullptr); });
    return done ? state.logits.data() + size_t(count - outputs) * whisper_n_vocab(engine->context) : nullptr;
}

// Makes each sequence what its parent was. With none, it empties them all.
void inferna_whisper_fork(Engine * engine, const int32_t * parents, int count) {
    whisper_kv_cache & cache = engine->state->kv_self;
    for (whisper_kv_cell & cell : cache.cells) {
        std::set<whisper_seq_id> owners;
        for (int i = 0; i < count; i++) {
            if (cell.has_seq_id(parents[i])) {
                owners.insert(i);
            }
        }
        cell.pos = owners.empty() ? -1 : cell.pos;
        cell.seq_id = std::move(owners);
    }
    cache.head = 0;
}

// Starts the first sequence anew with `tokens`. For each alignment head, it writes their queries, and the keys
// of the first `positions` of sound. Flash attention keeps no weights, so the caller multiplies them.
bool inferna_whisper_attend(Engine * engine, const int32_t * tokens, int count, int positions, float * queries, float * keys) {
    whisper_state & state = *engine->state;
    Queries taker{*engine, queries};
    inferna_whisper_fork(engine, nullptr, 0);
    whisper_batch_prep_legacy(state.batch, tokens, count, 0, 0);
    std::fill_n(state.batch.logits, count, 0);
    ggml_backend_sched_set_eval_callback(state.sched_decode.sched, Queries::watch, &taker);
    const bool done = guarded([&] { return whisper_decode_internal(*engine->context, state, state.batch, engine->threads, false, nullptr, nullptr); });
    ggml_backend_sched_set_eval_callback(state.sched_decode.sched, nullptr, nullptr);
    return done && taker.taken == engine->heads.size() && guarded([&] {
        const auto & shape = engine->context->model.hparams;
        const size_t width = shape.n_text_state, size = width / shape.n_text_head;
        const size_t layer_bytes = GGML_PAD(state.exp_n_audio_ctx, 256) * width * sizeof(ggml_fp16_t);
        std::vector<ggml_fp16_t> all(positions * width);
        int read = -1;
        for (const auto & [layer, head] : engine->heads) {
            if (std::exchange(read, layer) != layer) {
                ggml_backend_tensor_get(state.kv_cross.k, all.data(), layer * layer_bytes, all.size() * sizeof(ggml_fp16_t));
            }
            for (int position = 0; position < positions; position++, keys += size) {
                ggml_fp16_to_fp32_row(&all[position * width + head * size], keys, size);
            }
        }
        return true;
    });
}
}
