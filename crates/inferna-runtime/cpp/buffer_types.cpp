// Edits ggml's list of extra CPU buffer types. The image worker builds this for its own ggml too.

#include <algorithm>
#include <cstring>
#include <vector>

struct ggml_backend_buffer_type;

extern "C" const char * ggml_backend_buft_name(ggml_backend_buffer_type * type);
std::vector<ggml_backend_buffer_type *> & ggml_backend_cpu_get_extra_buffer_types();

// No weights are put in a type that is not listed, so its kernels never run. ggml copies the list
// when it loads its first model.
extern "C" void inferna_withdraw_buffer_type(const char * name) {
    auto & types = ggml_backend_cpu_get_extra_buffer_types();
    const auto is_named = [&](auto * type) { return type && !std::strcmp(ggml_backend_buft_name(type), name); };
    types.erase(std::remove_if(types.begin(), types.end(), is_named), types.end());
}
