// Whisper's encoder and decoder as ggml graphs, over the weights that whisper.cpp has loaded.
//
// whisper.cpp's own graphs attend to one window. Here each KV cache is a pool of cells, and masks say which
// a token sees, so one pass over the decoder's weights serves many windows.

#pragma once

namespace {

constexpr int MAX_NODES = 4096;

// Each layer's keys and values, as [head size, cells, heads].
struct Cache {
    ggml_context_ptr context;
    ggml_backend_buffer_ptr buffer;
    std::vector<ggml_tensor *> keys, values;
    int cells = 0;
};

// Some cells of a cache, and for each token a row of half floats that is -inf where it does not see one.
struct Span {
    int first, cells;
    const ggml_fp16_t * mask;
};

// Weights that are not used as the file has them.
struct Rearranged {
    // Matrices, whose columns are the three taps one after another.
    ggml_tensor * convolutions[2];
    // The token embedding, where products want another layout than lookups.
    ggml_tensor * output;
};

class Graph {
public:
    Graph(const whisper_model & model, const Rearranged & rearranged, std::vector<uint8_t> & memory)
        : model(model), rearranged(rearranged), owner(ggml_init({memory.size(), memory.data(), true})), c(owner.get()),
          graph(ggml_new_graph_custom(c, MAX_NODES, false)) {}

    // `mel` has a row of bands for each of 2 * `positions` frames, and then one of zeros. `span` says which
    // positions see which, once they have been padded to its cells, and where in the cache they go.
    void encode(const float * mel, int positions, const Span & span, const Cache & cross) {
        ggml_tensor * x = input(GGML_TYPE_F32, model.hparams.n_mels, 2 * positions + 1, mel);
        x = convolve(x, 1, rearranged.convolutions[0], model.e_conv_1_b);
        x = convolve(ggml_pad(c, x, 0, 1, 0, 0), 2, rearranged.convolutions[1], model.e_conv_2_b);
        x = ggml_add(c, x, ggml_view_2d(c, model.e_pe, x->ne[0], positions, model.e_pe->nb[1], 0));
        ggml_tensor * mask = nullptr;
        if (span.cells > positions) {
            x = ggml_pad(c, x, 0, span.cells - positions, 0, 0);
            mask = input(GGML_TYPE_F16, span.cells, span.cells, span.mask);
        }
        const int heads = model.hparams.n_audio_head;
        for (const auto & layer : model.layers_encoder) {
            ggml_tensor * normed = norm(x, layer.attn_ln_0_w, layer.attn_ln_0_b);
            const auto halves = [&](ggml_tensor * all) { return ggml_cast(c, by_head(all, heads), GGML_TYPE_F16); };
            ggml_tensor * keys = halves(linear(normed, layer.attn_k_w));
            ggml_tensor * values = halves(linear(normed, layer.attn_v_w, layer.attn_v_b));
            ggml_tensor * attended = attend(linear(normed, layer.attn_q_w, layer.attn_q_b), keys, values, mask);
            x = feed_forward(ggml_add(c, linear(attended, layer.attn_ln_1_w, layer.attn_ln_1_b), x), layer);
        }
        x = norm(x, model.e_ln_w, model.e_ln_b);
        std::vector<int32_t> cells(span.cells);
        std::iota(cells.begin(), cells.end(), span.first);
        ggml_tensor * places = indices(std::move(cells));
        for (size_t i = 0; i < model.layers_decoder.size(); i++) {
            const auto & layer = model.layers_decoder[i];
            store(cross.keys[i], linear(x, layer.cross_attn_k_w), places);
            store(cross.values[i], linear(x, layer.cross_attn_v_w, layer.cross_attn_v_b), places);
        }
    }

    // Runs the decoder's layers on `count` tokens, which go to these cells. `on_queries` is shown each layer's
    // queries of the sound, and ends the graph there by returning false.
    template <typename OnQueries>
    ggml_tensor * decode(const int32_t * tokens, const int32_t * positions, const int32_t * cells, int count, const Cache & own,
                         const Span & text, const Cache & cross, const Span & sound, OnQueries on_queries) {
        ggml_tensor * x = ggml_add(c, ggml_get_rows(c, model.d_te, input(GGML_TYPE_I32, count, 1, tokens)),
                                   ggml_get_rows(c, model.d_pe, input(GGML_TYPE_I32, count, 1, positions)));
        ggml_tensor * places = input(GGML_TYPE_I32, count, 1, cells);
        ggml_tensor * text_mask = input(GGML_TYPE_F16, text.cells, count, text.mask);
        ggml_tensor * sound_mask = input(GGML_TYPE_F16, sound.cells, count, sound.mask);
        for (size_t i = 0; i < model.layers_decoder.size(); i++) {
            const auto & layer = model.layers_decoder[i];
            ggml_tensor * normed = norm(x, layer.attn_ln_0_w, layer.attn_ln_0_b);
            store(own.keys[i], linear(normed, layer.attn_k_w), places);
            store(own.values[i], linear(normed, layer.attn_v_w, layer.attn_v_b), places);
            ggml_tensor * queries = linear(normed, layer.attn_q_w, layer.attn_q_b);
            ggml_tensor * attended = attend(queries, view(own.keys[i], text), view(own.values[i], text), text_mask);
            x = ggml_add(c, linear(attended, layer.attn_ln_1_w, layer.attn_ln_1_b), x);

            normed = norm(x, layer.cross_attn_ln_0_w, layer.cross_attn_ln_0_b);
            queries = linear(normed, layer.cross_attn_q_w, layer.cross_attn_q_b);
            if (!on_queries(i, queries)) {
                break;
            }
            attended = attend(queries, view(cross.keys[i], sound), view(cross.values[i], sound), sound_mask);
            x = feed_forward(ggml_add(c, linear(attended, layer.cross_attn_ln_1_w, layer.cross_attn_ln_1_b), x), layer);
        }
        return x;
    }

    // The logits after some of the decoder's tokens.
    ggml_tensor * logits(ggml_tensor * x, const int32_t * rows, int count) {
        x = ggml_get_rows(c, x, input(GGML_TYPE_I32, count, 1, rows));
        return linear(norm(x, model.d_ln_w, model.d_ln_b), rearranged.output);
    }

    // Adds one head's weights to `sum`, as [positions, tokens]. Flash attention never forms them.
    ggml_tensor * add_weights(ggml_tensor * sum, ggml_tensor * queries, ggml_tensor * keys, int head, int first, int positions) {
        const int size = keys->ne[0];
        keys = ggml_view_2d(c, keys, size, positions, keys->nb[1], head * keys->nb[2] + first * keys->nb[1]);
        queries = ggml_cont(c, ggml_view_2d(c, queries, size, queries->ne[1], queries->nb[1], head * size * sizeof(float)));
        ggml_tensor * weights = ggml_soft_max_ext(c, ggml_mul_mat(c, keys, queries), nullptr, 1 / std::sqrt(float(size)), 0);
        return sum ? ggml_add(c, sum, weights) : weights;
    }

    // Computes it, and copies any `result` to `out`.
    bool compute(ggml_backend_sched_t scheduler, int threads, ggml_tensor * result = nullptr, float * out = nullptr) {
        if (result) {
            ggml_set_output(result);
            ggml_build_forward_expand(graph, result);
        }
        ggml_backend_sched_reset(scheduler);
        if (!ggml_backend_sched_alloc_graph(scheduler, graph)) {
            return false;
        }
        for (const auto & [tensor, data] : inputs) {
            // A graph that ends early may not reach one.
            if (tensor->buffer) {
                ggml_backend_tensor_set(tensor, data, 0, ggml_nbytes(tensor));
            }
        }
        const bool done = ggml_graph_compute_helper(scheduler, graph, threads, false);
        if (done && result) {
            ggml_backend_tensor_get(result, out, 0, ggml_nbytes(result));
        }
        return done;
    }

private:
    const whisper_model & model;
    const Rearranged & rearranged;
    ggml_context_ptr owner;
    ggml_context * c;
    ggml_cgraph * graph;
    std::vector<std::pair<ggml_tensor *, const void *>> inputs;
    std::vector<std::vector<int32_t>> lists;

    ggml_tensor * input(ggml_type type, int width, int rows, const void * data) {
        ggml_tensor * tensor = ggml_new_tensor_2d(c, type, width, rows);
        ggml_set_input(tensor);
        return inputs.emplace_back(tensor, data).first;
    }

    ggml_tensor * indices(std::vector<int32_t> list) {
        const auto & kept = lists.emplace_back(std::move(list));
        return input(GGML_TYPE_I32, kept.size(), 1, kept.data());
    }

    ggml_tensor * linear(ggml_tensor * x, ggml_tensor * weights, ggml_tensor * bias = nullptr) {
        x = ggml_mul_mat(c, weights, x);
        return bias ? ggml_add(c, x, bias) : x;
    }

    ggml_tensor * norm(ggml_tensor * x, ggml_tensor * weights, ggml_tensor * bias) {
        return ggml_add(c, ggml_mul(c, ggml_norm(c, x, model.hparams.eps), weights), bias);
    }

    // The last row of `x` is zeros, for the taps that fall outside the others.
    ggml_tensor * convolve(ggml_tensor * x, int stride, ggml_tensor * weights, ggml_tensor * bias) {
        const int frames = x->ne[1] - 1;
        std::vector<int32_t> taps;
        for (int frame = 0; frame < frames; frame += stride) {
            taps.insert(taps.end(), {frame ? frame - 1 : frames, frame, frame + 1});
        }
        x = ggml_reshape_2d(c, ggml_get_rows(c, x, indices(std::move(taps))), 3 * x->ne[0], frames / stride);
        return ggml_gelu(c, linear(x, weights, ggml_reshape_1d(c, bias, ggml_nelements(bias))));
    }

    template <typename Layer> ggml_tensor * feed_forward(ggml_tensor * x, const Layer & layer) {
        ggml_tensor * hidden = ggml_gelu(c, linear(norm(x, layer.mlp_ln_w, layer.mlp_ln_b), layer.mlp_0_w, layer.mlp_0_b));
        return ggml_add(c, linear(hidden, layer.mlp_1_w, layer.mlp_1_b), x);
    }

    // From [width, tokens] to [head size, tokens, heads].
    ggml_tensor * by_head(ggml_tensor * x, int heads) {
        return ggml_permute(c, ggml_reshape_3d(c, x, x->ne[0] / heads, heads, x->ne[1]), 0, 2, 1, 3);
    }

    ggml_tensor * attend(ggml_tensor * queries, ggml_tensor * keys, ggml_tensor * values, ggml_tensor * mask) {
        const float scale = 1 / std::sqrt(float(keys->ne[0]));
        ggml_tensor * x = ggml_flash_attn_ext(c, by_head(queries, keys->ne[2]), keys, values, mask, scale, 0, 0);
        return ggml_reshape_2d(c, x, queries->ne[0], queries->ne[1]);
    }

    ggml_tensor * view(ggml_tensor * cache, const Span & span) {
        return ggml_view_3d(c, cache, cache->ne[0], span.cells, cache->ne[2], cache->nb[1], cache->nb[2], span.first * cache->nb[1]);
    }

    void store(ggml_tensor * cache, ggml_tensor * x, ggml_tensor * places) {
        ggml_build_forward_expand(graph, ggml_set_rows(c, cache, by_head(x, cache->ne[2]), places));
    }
};

}  // namespace
