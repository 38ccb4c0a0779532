// Plugs our kernels into ggml's CPU back end, which asks each "extra buffer type" about every
// operation. Weights placed in ours are repacked. Every decision is made in hook.rs.

#define GGML_COMMON_DECL_CPP
#include "ggml-common.h"
#include "ggml-cpu.h"
#include "traits.h"

#include <cstddef>
#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

// The layouts that Rust copies: `Team`, and the blocks that each format's `pack` reads.
static_assert(offsetof(ggml_compute_params, ith) == 0 && offsetof(ggml_compute_params, nth) == 4, "");
static_assert(offsetof(ggml_compute_params, wsize) == 8 && offsetof(ggml_compute_params, wdata) == 16, "");
static_assert(offsetof(ggml_compute_params, threadpool) == 24, "");
#define AT(block, field, offset) static_assert(offsetof(block, field) == offset, "")
#define SIZED(block, bytes) static_assert(sizeof(block) == bytes, "")
static_assert(QK4_0 == 32 && QK5_0 == 32 && QK8_0 == 32 && QK4_NL == 32 && QK_MXFP4 == 32 && QK_K == 256, "");
SIZED(block_q4_0, 18); AT(block_q4_0, qs, 2);
SIZED(block_q5_0, 22); AT(block_q5_0, qh, 2); AT(block_q5_0, qs, 6);
SIZED(block_q8_0, 34); AT(block_q8_0, qs, 2);
SIZED(block_iq4_nl, 18); AT(block_iq4_nl, qs, 2);
SIZED(block_mxfp4, 17); AT(block_mxfp4, qs, 1);
SIZED(block_q3_K, 110); AT(block_q3_K, qs, 32); AT(block_q3_K, scales, 96); AT(block_q3_K, d, 108);
SIZED(block_q4_K, 144); AT(block_q4_K, scales, 4); AT(block_q4_K, qs, 16);
SIZED(block_q5_K, 176); AT(block_q5_K, scales, 4); AT(block_q5_K, qh, 16); AT(block_q5_K, qs, 48);
SIZED(block_q6_K, 210); AT(block_q6_K, qh, 128); AT(block_q6_K, scales, 192); AT(block_q6_K, d, 208);
SIZED(block_iq4_xs, 136); AT(block_iq4_xs, scales_h, 2); AT(block_iq4_xs, scales_l, 4); AT(block_iq4_xs, qs, 8);

extern "C" {
bool inferna_kernels_supports(const ggml_tensor * op);
bool inferna_kernels_stays_mapped(const ggml_tensor * op);
size_t inferna_kernels_size(const ggml_tensor * weights);
void inferna_kernels_repack(ggml_tensor * tensor, const void * data, size_t offset, size_t size,
                            void (*release)(const void *, size_t));
size_t inferna_kernels_work_size(const ggml_tensor * op);
void inferna_kernels_multiply(const ggml_compute_params * params, ggml_tensor * op);
bool inferna_kernels_compute(const ggml_compute_params * params, ggml_tensor * op);
}

namespace {

ggml_backend_buffer_type buffer_type;

#ifdef __linux__
void advise(const void * data, size_t size, int advice) {
    const uintptr_t page = 4096;
    const uintptr_t first = (reinterpret_cast<uintptr_t>(data) + page - 1) / page * page;
    const uintptr_t last = (reinterpret_cast<uintptr_t>(data) + size) / page * page;
    if (first < last) {
        madvise(reinterpret_cast<void *>(first), last - first, advice);
    }
}
#endif

struct Multiply : ggml::cpu::tensor_traits {
    bool work_size(int, const ggml_tensor * op, size_t & size) override {
        size = inferna_kernels_work_size(op);
        return true;
    }

    bool compute_forward(ggml_compute_params * params, ggml_tensor * op) override {
        inferna_kernels_multiply(params, op);
        return true;
    }
};

struct Compute : ggml::cpu::tensor_traits {
    // ggml's own kernel may run instead. The runtime adds the work space that ours needs.
    bool work_size(int, const ggml_tensor *, size_t &) override { return false; }

    bool compute_forward(ggml_compute_params * params, ggml_tensor * op) override {
        return inferna_kernels_compute(params, op);
    }
};

struct Kernels : ggml::cpu::extra_buffer_type {
    Multiply multiply;
    Compute compute;

    static bool has_our_weights(const ggml_tensor * op) {
        const bool multiplies = op->op == GGML_OP_MUL_MAT || op->op == GGML_OP_MUL_MAT_ID;
        return multiplies && op->src[0]->buffer && op->src[0]->buffer->buft == &buffer_type;
    }

    bool supports_op(ggml_backend_dev_t, const ggml_tensor * op) override {
        if (!has_our_weights(op)) {
            return false;
        }
        const ggml_backend_buffer_t input = op->src[1]->buffer;
        return (!input || ggml_backend_buffer_is_host(input)) && inferna_kernels_supports(op);
    }

    ggml::cpu::tensor_traits * get_tensor_traits(const ggml_tensor * op) override {
        if (has_our_weights(op)) {
            return &multiply;
        }
        return &compute;
    }
};

// One of ggml's own types, which copies no weights that we have no room to copy either.
struct Deferring : ggml::cpu::extra_buffer_type {
    ggml::cpu::extra_buffer_type * own;

    explicit Deferring(void * context) : own(static_cast<ggml::cpu::extra_buffer_type *>(context)) {}

    bool supports_op(ggml_backend_dev_t device, const ggml_tensor * op) override {
        return !inferna_kernels_stays_mapped(op) && own->supports_op(device, op);
    }

    ggml::cpu::tensor_traits * get_tensor_traits(const ggml_tensor * op) override {
        return own->get_tensor_traits(op);
    }
};

void release([[maybe_unused]] const void * data, [[maybe_unused]] size_t size) {
#ifdef __linux__
    advise(data, size, MADV_DONTNEED);
#endif
}

void set_tensor(ggml_backend_buffer_t, ggml_tensor * tensor, const void * data, size_t offset, size_t size) {
    inferna_kernels_repack(tensor, data, offset, size, release);
}

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, size_t size) {
    ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
    if (buffer) {
#ifdef __linux__
        advise(ggml_backend_buffer_get_base(buffer), size, MADV_HUGEPAGE);
#endif
        buffer->buft = type;
        buffer->iface.set_tensor = set_tensor;
        buffer->iface.get_tensor = nullptr;
        buffer->iface.cpy_tensor = nullptr;
    }
    return buffer;
}

}  // namespace

extern "C" ggml_backend_buffer_type_t inferna_kernels_install() {
    buffer_type.iface.get_name = [](ggml_backend_buffer_type_t) { return "CPU_INFERNA"; };
    buffer_type.iface.alloc_buffer = allocate;
    buffer_type.iface.get_alignment = [](ggml_backend_buffer_type_t) { return size_t{64}; };
    buffer_type.iface.get_alloc_size = [](ggml_backend_buffer_type_t, const ggml_tensor * weights) {
        return inferna_kernels_size(weights);
    };
    buffer_type.device = ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0);
    buffer_type.context = static_cast<ggml::cpu::extra_buffer_type *>(new Kernels);
    auto & types = ggml_backend_cpu_get_extra_buffer_types();
    for (ggml_backend_buffer_type_t type : types) {
        if (type && type->context) {
            type->context = static_cast<ggml::cpu::extra_buffer_type *>(new Deferring(type->context));
        }
    }
    types.insert(types.begin(), &buffer_type);
    return &buffer_type;
}
