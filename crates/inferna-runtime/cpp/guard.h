// Keeps C++ exceptions, and ggml's failed assertions, from reaching the caller's process.

#pragma once

#include <exception>

namespace inferna {

// Says whether a failed assertion on this thread throws, where it would abort.
void let_assertions_throw(bool on);

// Logs a line as an engine's error.
void report(const char * error);

// `recover` must be false while a graph is computed: its other threads would spin for ever.
template <typename T, typename Call> T guarded(bool recover, T failure, Call call) {
    let_assertions_throw(recover);
    T result = failure;
    try {
        result = call();
    } catch (const std::exception & error) {
        report(error.what());
    } catch (...) {
        report("unknown C++ exception");
    }
    let_assertions_throw(false);
    return result;
}

}  // namespace inferna
