// The calls into llama.cpp that can throw, or that assert on what a model file holds.
// Neither an exception nor an abort may reach the caller's process.

#include "guard.h"
#include "llama-context.h"
#include "llama-ext.h"
#include "llama-model.h"
#include "llama.h"
#include "mtmd-helper.h"
#include "mtmd.h"

#include <memory>
#include <random>
#include <stdexcept>
#include <vector>

#ifdef __GLIBC__
#include <malloc.h>
#endif

using inferna::guarded;

// Naming a private member is allowed in an explicit instantiation.
using OutputBuffer = ggml_backend_buffer_ptr llama_context::*;
OutputBuffer output_buffer();
template <OutputBuffer member> struct Expose {
    friend OutputBuffer output_buffer() { return member; }
};
template struct Expose<&llama_context::buf_output>;

extern "C" {

gguf_context * inferna_read_header(const char * path) {
    return guarded<gguf_context *>(true, nullptr, [&] { return gguf_init_from_file(path, {true, nullptr}); });
}

llama_model * inferna_load_model(const char * path, const llama_model_params * params) {
    return guarded<llama_model *>(true, nullptr, [&] { return llama_model_load_from_file(path, *params); });
}

void inferna_free_model(llama_model * model) {
    llama_model_free(model);
#ifdef __GLIBC__
    // glibc would keep tens of megabytes of the model and its caches for later.
    malloc_trim(0);
#endif
}

llama_context * inferna_new_context(llama_model * model, const llama_context_params * params) {
    return guarded<llama_context *>(true, nullptr, [&] { return llama_init_from_model(model, *params); });
}

// llama.cpp zeroes a row of logits for each token that an encoder reads, which is a megabyte for a
// multilingual vocabulary. It keeps a buffer that is large enough, so one that is untouched takes no memory.
void inferna_reserve_outputs(llama_context * context, size_t bytes) {
    if (const auto buffer = ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), bytes)) {
        (context->*output_buffer()).reset(buffer);
    }
}

// The device of a tensor, or null past the last, and how much of it decoding one token reads.
const char * inferna_tensor_use(const llama_model * model, size_t index, uint64_t * bytes) {
    if (index >= model->tensors_by_name.size()) {
        return nullptr;
    }
    const auto & [name, tensor] = model->tensors_by_name[index];
    *bytes = ggml_nbytes(tensor);
    if (name.find("_embd.") != name.npos && tensor != model->output) {
        *bytes = tensor->nb[1];
    } else if (name.find("exps") != name.npos && model->hparams.n_expert > 0) {
        *bytes = *bytes * model->hparams.n_expert_used_max() / model->hparams.n_expert;
    }
    const bool is_placed = tensor->buffer && !ggml_backend_buffer_is_host(tensor->buffer);
    const auto device = is_placed ? ggml_backend_buft_get_device(ggml_backend_buffer_get_type(tensor->buffer)) : nullptr;
    return device ? ggml_backend_dev_name(device) : "CPU";
}

// llama.cpp picks LongRoPE's factors by `n_ctx_seq`, which it reads for nothing else once the
// KV cache is made. Reserving a graph keeps the last one, with the other factors, from being reused.
void inferna_set_rope_length(llama_context * context, uint32_t length) {
    const_cast<llama_cparams &>(context->get_cparams()).n_ctx_seq = length;
    guarded(true, false, [&] { return llama_graph_reserve(context, 1, 1, 1) != nullptr; });
}

// Under YaRN, llama.cpp replaces the factor that it is given by its own. This must come before the first step.
void inferna_scale_attention(llama_context * context, float factor) {
    const_cast<llama_cparams &>(context->get_cparams()).yarn_attn_factor *= factor;
}

int32_t inferna_tokenize(const llama_vocab * vocab, const char * text, int32_t len, llama_token * out, int32_t room, bool special) {
    return guarded<int32_t>(true, INT32_MIN, [&] { return llama_tokenize(vocab, text, len, out, room, false, special); });
}

int32_t inferna_decode(llama_context * context, const llama_batch * batch) {
    return guarded<int32_t>(false, -3, [&] { return llama_decode(context, *batch); });
}

// Sets each tensor's type. The sizes are the counts of layers, heads, KV heads and experts.
bool inferna_choose_types(const char * architecture, const uint32_t * sizes, llama_ftype ftype, ggml_tensor * tensors, size_t count) {
    return guarded(true, false, [&] {
        if (llm_arch_from_string(architecture) == LLM_ARCH_UNKNOWN) {
            throw std::runtime_error(std::string("unknown model architecture: '") + architecture + "'");
        }
        const llama_quant_model_desc description = {architecture, 0, 0, sizes[0], sizes[1], sizes[2], sizes[3], 0, 0};
        const std::unique_ptr<llama_model> model(llama_quant_model_from_metadata(&description));
        const auto params = llama_model_quantize_default_params();
        const std::unique_ptr<quantize_state_impl, decltype(&llama_quant_free)> state(llama_quant_init(model.get(), &params), llama_quant_free);
        std::vector<ggml_tensor *> list;
        for (size_t i = 0; i < count; i++) {
            list.push_back(tensors + i);
        }
        std::vector<ggml_type> types(count);
        llama_quant_compute_types(state.get(), ftype, list.data(), types.data(), count);
        for (size_t i = 0; i < count; i++) {
            tensors[i].type = types[i];
        }
        return true;
    });
}

void inferna_buffer_sizes(const llama_context * context, bool only_ram, uint64_t * cache, uint64_t * compute) {
    guarded(true, false, [&] {
        for (const auto & [type, use] : llama_get_memory_breakdown(context)) {
            if (!only_ram || ggml_backend_buft_is_host(type)) {
                *cache += use.context;
                *compute += use.compute;
            }
        }
        return true;
    });
}

llama_adapter_lora * inferna_load_adapter(llama_model * model, const char * path) {
    return guarded<llama_adapter_lora *>(true, nullptr, [&] { return llama_adapter_lora_init(model, path); });
}

mtmd_context * inferna_load_projector(const char * path, const llama_model * model, const mtmd_context_params * params) {
    return guarded<mtmd_context *>(true, nullptr, [&] { return mtmd_init_from_file(path, model, *params); });
}

// Its weights and work space, or 0 if it cannot be read. If an image's tokens all attend to each
// other, `one_step_tokens` is the most that it makes of one, or -1 where that is fixed.
uint64_t inferna_survey_projector(const char * path, const mtmd_context_params * params, int32_t * one_step_tokens) {
    return guarded<uint64_t>(true, 0, [&] {
        const auto usage = mtmd_get_memory_usage(path, *params);
        *one_step_tokens = usage.use_non_causal ? usage.image_max_tokens : 0;
        uint64_t bytes = 0;
        for (const auto & [device, size] : usage.backend_mem_usage) {
            bytes += size;
        }
        return bytes;
    });
}

int32_t inferna_split_media(const mtmd_context * projector, const mtmd_bitmap * bitmap, mtmd_input_chunks * chunks) {
    const mtmd_input_part part = {nullptr, bitmap};
    const mtmd_input_part * parts[] = {&part};
    return guarded<int32_t>(true, -1, [&] { return mtmd_tokenize_from_parts(projector, chunks, parts, 1, false); });
}

int32_t inferna_decode_media(
    mtmd_context * projector, llama_context * context, const mtmd_input_chunk * chunk, llama_pos position, llama_seq_id slot) {
    return guarded<int32_t>(false, -3, [&] {
        if (mtmd_encode_chunk(projector, chunk) != 0) {
            return -3;
        }
        return mtmd_helper_decode_image_chunk(projector, context, chunk, mtmd_get_output_embd(projector), position, slot,
                                              llama_n_batch(context), &position, nullptr, nullptr);
    });
}

// Qwen3-TTS's graph looks for a random number in a cumulative sum, and aborts if rounding has left
// the sum below it. Returns this seed or, if one of its first draws comes so near to 1, another.
uint32_t inferna_speech_safe_seed(uint32_t seed, size_t draws) {
    for (;;) {
        std::mt19937 generator(seed);
        std::uniform_real_distribution<float> uniform(0.0f, 1.0f);
        size_t safe = 0;
        // Each of the 50 terms may be off by half a unit in the last place.
        while (safe < draws && uniform(generator) < 1.0f - 4e-6f) {
            safe++;
        }
        // To mtmd, the largest seed means a random one.
        if (safe == draws && seed != UINT32_MAX) {
            return seed;
        }
        seed = generator();
    }
}

// These five return a negative number on failure.

// mtmd restarts its random numbers only when the seed changes, so this makes a frame with another.
int32_t inferna_speech_forget_seed(mtmd_context * projector, size_t width, uint32_t seed) {
    return guarded<int32_t>(false, -1, [&] {
        std::vector<float> hidden(width);
        mtmd_gen_inp input = mtmd_gen_inp_default(projector);
        mtmd_gen_out output;
        input.embd = hidden.data();
        input.top_k = 1;
        input.seed = ~seed;
        return mtmd_gen_audio_process(projector, &input, &output) ? -1 : 0;
    });
}

int32_t inferna_speech_begin(mtmd_helper_gen_audio * generator, const mtmd_helper_gen_audio_inp * input) {
    return guarded<int32_t>(false, -1, [&] { return mtmd_helper_gen_audio_set_input(generator, input) ? -1 : 0; });
}

int32_t inferna_speech_read(mtmd_helper_gen_audio * generator, int32_t batch) {
    return guarded<int32_t>(false, -1, [&] { return mtmd_helper_gen_audio_step_prompt(generator, batch); });
}

int32_t inferna_speech_step(mtmd_helper_gen_audio * generator, llama_token token, const float * hidden, const float ** next, bool * stop) {
    return guarded<int32_t>(false, -1, [&] { return mtmd_helper_gen_audio_step_gen(generator, token, hidden, next, stop) ? -1 : 0; });
}

int32_t inferna_speech_output(mtmd_helper_gen_audio * generator, const char ** data, int64_t * count) {
    int32_t rate;
    size_t bytes;
    return guarded<int32_t>(false, -1, [&] { return mtmd_helper_gen_audio_get_output(generator, &rate, data, &bytes, count) ? -1 : 0; });
}
}
