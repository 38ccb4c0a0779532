// whisper.cpp's encoder and decoder, a step at a time.
//
// Its own loop, `whisper_full`, runs the encoder a second time to find the language, cannot be
// stopped inside a pass, and cannot give way to other models. The steps are static functions, so
// its source is included here.

#include "whisper.cpp"

#include "guard.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace {

struct Engine {
    whisper_context * context;
    // For the spectrogram. The runtime chooses the threads of graphs.
    int threads;
    // With flash attention, and without it for word times. Each is made when first needed.
    whisper_state * states[2] = {};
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
    context->params.dtw_mem_size = size_t{256} << 20;
    return new Engine{context, threads};
}

void inferna_whisper_free(Engine * engine) {
    for (whisper_state * state : engine->states) {
        whisper_free_state(state);
    }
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

// Chooses the state for the calls that follow, with room for this many sequences.
bool inferna_whisper_prepare(Engine * engine, bool words, int sequences) {
    return guarded([&] {
        whisper_context * context = engine->context;
        context->params.flash_attn = !words;
        context->params.dtw_token_timestamps = words;
        whisper_state *& state = engine->states[words];
        if (!state && !(state = whisper_init_state(context))) {
            return false;
        }
        engine->state = state;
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

// Replaces each token by the hundredth of a second at which it ends. Needs the state for words.
bool inferna_whisper_align(Engine * engine, int language, int frames, int32_t * tokens, int count) {
    return guarded([&] {
        whisper_segment segment{};
        for (int i = 0; i < count; i++) {
            segment.tokens.push_back({});
            segment.tokens.back().id = tokens[i];
        }
        // It steps to the next segment after the last token, so there has to be one.
        engine->state->result_all = {segment, {}};
        whisper_full_params params{};
        params.language = whisper_lang_str(language);
        whisper_exp_compute_token_level_timestamps_dtw(engine->context, engine->state, params, 0, 1, 0, frames, 7, engine->threads);
        for (int i = 0; i < count; i++) {
            tokens[i] = engine->state->result_all[0].tokens[i].t_dtw;
        }
        return true;
    });
}
}
