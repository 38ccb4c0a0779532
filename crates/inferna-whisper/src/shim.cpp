// whisper.cpp's loader and tokenizer, with our graphs over its weights.
//
// Its own loop, `whisper_full`, decodes one window at a time, runs the encoder a second time to find the
// language, and can neither be stopped inside a pass nor give way to other models. Its weights are not
// public, so its source is included here.

#include "whisper.cpp"

#include <numeric>

#include "graphs.h"
#include "guard.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace {

struct Engine {
    std::unique_ptr<whisper_context, decltype(&whisper_free)> context{nullptr, whisper_free};
    // For other back ends. The runtime chooses the threads of the CPU's graphs.
    int threads;
    Rearranged rearranged;
    // Each alignment head's layer, and its place in that layer.
    std::vector<std::pair<size_t, int>> heads;
    std::vector<ggml_backend_ptr> backends;
    ggml_backend_sched_ptr scheduler;
    Cache own, cross;
    std::vector<uint8_t> memory = std::vector<uint8_t>(MAX_NODES * ggml_tensor_overhead() + ggml_graph_overhead_custom(MAX_NODES, false));

    Graph graph() { return {context->model, rearranged, memory}; }
};

// Tokens for the decoder, as the caller lays them out.
struct Tokens {
    const int32_t *tokens, *positions, *cells;
    int count;
    Span text, sound;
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

std::vector<uint8_t> bytes_of(const ggml_tensor * tensor) {
    std::vector<uint8_t> bytes(ggml_nbytes(tensor));
    ggml_backend_tensor_get(tensor, bytes.data(), 0, bytes.size());
    return bytes;
}

// Adds a matrix to the model, in the buffer type that is best for products. If `existing` is there already, it serves.
template <typename Bytes>
ggml_tensor * add_matrix(whisper_context & context, ggml_type type, int width, int rows, Bytes bytes, ggml_tensor * existing = nullptr) {
    ggml_context * owner = context.model.ctxs.emplace_back(ggml_init({ggml_tensor_overhead(), nullptr, true}));
    ggml_tensor * matrix = ggml_new_tensor_2d(owner, type, width, rows);
    ggml_backend_buffer_type_t kind = select_weight_buft(context.model.hparams, matrix, GGML_OP_MUL_MAT, make_buft_list(context.params));
    if (existing && ggml_backend_buffer_get_type(existing->buffer) == kind) {
        return existing;
    }
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors_from_buft(owner, kind);
    if (!buffer) {
        throw std::bad_alloc();
    }
    ggml_backend_buffer_set_usage(context.model.buffers.emplace_back(buffer), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    ggml_backend_tensor_set(matrix, bytes().data(), 0, ggml_nbytes(matrix));
    return matrix;
}

// From [taps, inputs, outputs], whose taps are innermost.
ggml_tensor * add_convolution(whisper_context & context, const ggml_tensor * filters, ggml_type type) {
    const int inputs = filters->ne[1], outputs = filters->ne[2];
    return add_matrix(context, type, 3 * inputs, outputs, [&] {
        const std::vector<uint8_t> given = bytes_of(filters);
        std::vector<float> values(ggml_nelements(filters));
        for (size_t i = 0; i < values.size(); i++) {
            const float value = filters->type == GGML_TYPE_F32 ? reinterpret_cast<const float *>(given.data())[i]
                                                               : ggml_fp16_to_fp32(reinterpret_cast<const ggml_fp16_t *>(given.data())[i]);
            values[(i / 3 / inputs * 3 + i % 3) * inputs + i / 3 % inputs] = value;
        }
        std::vector<uint8_t> bytes(ggml_row_size(type, values.size()));
        ggml_quantize_chunk(type, values.data(), bytes.data(), 0, outputs, 3 * inputs, nullptr);
        return bytes;
    });
}

void prepare(Engine & engine) {
    whisper_context & context = *engine.context;
    const whisper_model & model = context.model;
    ggml_tensor * const embedding = model.d_te;
    engine.rearranged = {
        {add_convolution(context, model.e_conv_1_w, model.e_conv_1_w->type),
         add_convolution(context, model.e_conv_2_w, ggml_is_quantized(context.wtype) ? GGML_TYPE_Q8_0 : model.e_conv_2_w->type)},
        add_matrix(context, embedding->type, embedding->ne[0], embedding->ne[1], [&] { return bytes_of(embedding); }, embedding),
    };
    context.params.dtw_aheads_preset = alignment_heads(&context);
    context.params.dtw_n_top = 1;
    for (int layer = 0; layer < model.hparams.n_text_layer; layer++) {
        for (int head : get_alignment_heads_by_layer(context.params, layer, model.hparams.n_text_layer, model.hparams.n_text_head)) {
            engine.heads.emplace_back(layer, head);
        }
    }
    std::vector<ggml_backend_t> backends = whisper_backend_init(context.params);
    engine.backends = std::vector<ggml_backend_ptr>(backends.begin(), backends.end());
    engine.scheduler.reset(ggml_backend_sched_new(backends.data(), nullptr, backends.size(), MAX_NODES, false, true));
}

// What the cache held is lost if it has to grow.
bool reserve(Engine & engine, Cache & cache, ggml_type type, int cells) {
    if (cells <= cache.cells) {
        return true;
    }
    const auto & shape = engine.context->model.hparams;
    cache = {};
    cache.context.reset(ggml_init({2 * shape.n_text_layer * ggml_tensor_overhead(), nullptr, true}));
    for (int i = 0; i < 2 * shape.n_text_layer; i++) {
        ggml_tensor * tensor = ggml_new_tensor_3d(cache.context.get(), type, shape.n_text_state / shape.n_text_head, cells, shape.n_text_head);
        (i % 2 ? cache.values : cache.keys).push_back(tensor);
    }
    cache.buffer.reset(ggml_backend_alloc_ctx_tensors(cache.context.get(), engine.backends[0].get()));
    if (!cache.buffer) {
        return false;
    }
    // A GPU multiplies hidden cells by zero, so they must not be NaN.
    ggml_backend_buffer_clear(cache.buffer.get(), 0);
    cache.cells = cells;
    return true;
}

}  // namespace

extern "C" {

// `gpu` counts ggml's GPUs, and is negative for the CPU.
Engine * inferna_whisper_load(const char * path, ggml_log_callback log, int threads, int gpu) {
    whisper_log_set(log, nullptr);
    whisper_context_params params = whisper_context_default_params();
    params.use_gpu = gpu >= 0;
    params.gpu_device = gpu;
    auto engine = std::make_unique<Engine>();
    engine->threads = threads;
    const bool loaded = guarded([&] {
        engine->context.reset(whisper_init_from_file_with_params_no_state(path, params));
        return engine->context && (prepare(*engine), true);
    });
    return loaded ? engine.release() : nullptr;
}

void inferna_whisper_free(Engine * engine) {
    delete engine;
#ifdef __GLIBC__
    // glibc would keep over a hundred megabytes for later.
    malloc_trim(0);
#endif
}

whisper_context * inferna_whisper_context(Engine * engine) {
    return engine->context.get();
}

int inferna_whisper_tokenize(Engine * engine, const char * text, int32_t * tokens, int room) {
    int count = -1;
    guarded([&] { return count = whisper_tokenize(engine->context.get(), text, tokens, room), true; });
    return count;
}

int inferna_whisper_alignment_heads(Engine * engine) {
    return engine->heads.size();
}

// A row of 201 frequencies for each mel band.
const float * inferna_whisper_filters(Engine * engine) {
    return engine->context->model.filters.data.data();
}

bool inferna_whisper_reserve(Engine * engine, int text_cells, int sound_cells) {
    const auto & shape = engine->context->model.hparams;
    // Each token reads all of its window's cells, so a quantized model quantizes them too.
    const bool quantizes = ggml_is_quantized(engine->context->wtype) && shape.n_text_state / shape.n_text_head % 32 == 0;
    return guarded([&] {
        return reserve(*engine, engine->own, GGML_TYPE_F16, text_cells) &&
               reserve(*engine, engine->cross, quantizes ? GGML_TYPE_Q8_0 : GGML_TYPE_F16, sound_cells);
    });
}

bool inferna_whisper_encode(Engine * engine, const float * mel, int positions, const Span * span) {
    return guarded([&] {
        Graph graph = engine->graph();
        graph.encode(mel, positions, *span, engine->cross);
        return graph.compute(engine->scheduler.get(), engine->threads);
    });
}

// Writes the logits after each of the tokens in `rows`.
bool inferna_whisper_decode(Engine * engine, const Tokens * in, const int32_t * rows, int count, float * logits) {
    return guarded([&] {
        Graph graph = engine->graph();
        ggml_tensor * x = graph.decode(in->tokens, in->positions, in->cells, in->count, engine->own, in->text, engine->cross, in->sound,
                                       [](size_t, ggml_tensor *) { return true; });
        return graph.compute(engine->scheduler.get(), engine->threads, graph.logits(x, rows, count), logits);
    });
}

// Writes the sum of the alignment heads' attention, from each token to the first `positions` of its sound.
bool inferna_whisper_attend(Engine * engine, const Tokens * in, int positions, float * weights) {
    return guarded([&] {
        Graph graph = engine->graph();
        ggml_tensor * sum = nullptr;
        graph.decode(in->tokens, in->positions, in->cells, in->count, engine->own, in->text, engine->cross, in->sound, [&](size_t i, ggml_tensor * queries) {
            for (const auto & [layer, head] : engine->heads) {
                sum = layer == i ? graph.add_weights(sum, queries, engine->cross.keys[i], head, in->sound.first, positions) : sum;
            }
            return i < engine->heads.back().first;
        });
        return graph.compute(engine->scheduler.get(), engine->threads, sum, weights);
    });
}
}
