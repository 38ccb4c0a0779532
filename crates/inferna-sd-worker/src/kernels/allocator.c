// ggml's graph allocator, with a call to us before it plans a graph for the CPU. This file defines
// all that the engine's copy does and is linked first, so that copy is never taken.

#define ggml_gallocr_reserve plain_reserve
#define ggml_gallocr_alloc_graph plain_alloc_graph
#include "ggml-alloc.c"
#undef ggml_gallocr_reserve
#undef ggml_gallocr_alloc_graph

#ifdef __linux__
#include <sys/mman.h>
#endif

// job.rs writes this at the start of a node's parameters.
static_assert(offsetof(struct ggml_custom_op_params, n_tasks) == sizeof(void *), "");
static_assert(sizeof(struct ggml_custom_op_params) == 3 * sizeof(void *), "");

// Returns how many nodes are left.
static int (*rewrite)(struct ggml_tensor ** nodes, int count);

#ifdef __linux__
static ggml_backend_buffer_t (*plain_alloc_buffer)(ggml_backend_buffer_type_t, size_t);

// The autoencoder gets a new buffer for each picture, and small pages are slow to fault in. The
// kernels also read many distant rows side by side, which would each miss the TLB.
static ggml_backend_buffer_t alloc_huge_pages(ggml_backend_buffer_type_t type, size_t size) {
    ggml_backend_buffer_t buffer = plain_alloc_buffer(type, size);
    const uintptr_t page = 1 << 21;
    if (buffer && size > 2 * page) {
        const uintptr_t first = GGML_PAD((uintptr_t) ggml_backend_buffer_get_base(buffer), page);
        madvise((void *) first, (size - page) / page * page, MADV_HUGEPAGE);
    }
    return buffer;
}
#endif

void inferna_rewrite_graphs(int (*with)(struct ggml_tensor **, int)) {
    rewrite = with;
#ifdef __linux__
    plain_alloc_buffer = ggml_backend_cpu_buffer_type()->iface.alloc_buffer;
    ggml_backend_cpu_buffer_type()->iface.alloc_buffer = alloc_huge_pages;
#endif
}

static struct ggml_cgraph * rewritten(ggml_gallocr_t galloc, struct ggml_cgraph * graph) {
    if (rewrite && galloc->n_buffers == 1 && galloc->bufts[0] == ggml_backend_cpu_buffer_type()) {
        graph->n_nodes = rewrite(graph->nodes, graph->n_nodes);
    }
    return graph;
}

bool ggml_gallocr_reserve(ggml_gallocr_t galloc, struct ggml_cgraph * graph) {
    return plain_reserve(galloc, rewritten(galloc, graph));
}

bool ggml_gallocr_alloc_graph(ggml_gallocr_t galloc, struct ggml_cgraph * graph) {
    return plain_alloc_graph(galloc, rewritten(galloc, graph));
}
