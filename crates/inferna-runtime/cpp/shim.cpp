// The parts of the runtime that need C++, or ggml's private headers.

#include "ggml-backend-impl.h"
#include "ggml-cpu.h"
#include "ggml-impl.h"
#include "guard.h"

#include <cstdio>
#include <future>
#include <stdexcept>
#include <thread>
#include <vector>

static_assert(GGML_N_TASKS_MAX == -1 && GGML_MAX_N_THREADS == 512, "meter.rs and pool.rs copy these");

namespace {

using GraphCompute = ggml_status (*)(ggml_backend_t, ggml_cgraph *);

thread_local bool assertions_throw = false;
ggml_log_callback log_line = nullptr;
GraphCompute compute_graph = nullptr;
ggml_backend_t (*init_plain_backend)(ggml_backend_dev_t, const char *) = nullptr;

// ggml aborts when this returns.
void on_failed_assertion(const char * message) {
    if (assertions_throw) {
        throw std::runtime_error(message);
    }
    std::fprintf(stderr, "%s\n", message);
}

ggml_backend_t init_backend(ggml_backend_dev_t device, const char * params) {
    ggml_backend_t backend = init_plain_backend(device, params);
    if (backend) {
        backend->iface.graph_compute = compute_graph;
    }
    return backend;
}

// Throws unless this many threads can exist at once, with the stacks that ggml's get.
void try_threads(int count) {
    std::promise<void> all_started;
    const std::shared_future<void> gate = all_started.get_future().share();
    std::vector<std::thread> threads;
    std::exception_ptr failure;
    try {
        while (int(threads.size()) < count) {
            threads.emplace_back([gate] { gate.wait(); });
        }
    } catch (...) {
        failure = std::current_exception();
    }
    all_started.set_value();
    for (std::thread & thread : threads) {
        thread.join();
    }
    if (failure) {
        std::rethrow_exception(failure);
    }
}

}  // namespace

void inferna::let_assertions_throw(bool on) {
    assertions_throw = on;
}

void inferna::report(const char * error) {
    log_line(GGML_LOG_LEVEL_ERROR, error, nullptr);
    log_line(GGML_LOG_LEVEL_CONT, "\n", nullptr);
}

extern "C" {

// From here on, every CPU back end that an engine makes gives its graphs to `compute`.
void inferna_hook_ggml(ggml_log_callback log, GraphCompute compute) {
    log_line = log;
    compute_graph = compute;
    ggml_set_abort_callback(on_failed_assertion);
    ggml_backend_dev_t cpu = ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0);
    init_plain_backend = cpu->iface.init_backend;
    cpu->iface.init_backend = init_backend;
}

// ggml asserts that each thread starts. Caught, that would leave the earlier ones behind, so the
// threads are tried first.
ggml_threadpool * inferna_new_pool(ggml_threadpool_params * params) {
    return inferna::guarded<ggml_threadpool *>(true, nullptr, [&] {
        try_threads(params->n_threads - 1);
        return ggml_threadpool_new(params);
    });
}

void inferna_plan_nodes(ggml_cgraph * graph, int first, int end, int threads, ggml_threadpool * pool, ggml_cplan * plan) {
    const ggml_cgraph slice = ggml_graph_view(graph, first, end);
    *plan = ggml_graph_plan(&slice, threads, pool);
}

ggml_status inferna_compute_nodes(ggml_cgraph * graph, int first, int end, ggml_cplan * plan) {
    ggml_cgraph slice = ggml_graph_view(graph, first, end);
    return ggml_graph_compute(&slice, plan);
}
}
