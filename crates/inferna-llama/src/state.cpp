// Copies one sequence out of the KV cache, and back, in llama.cpp's own format.
//
// Sequences that decode together take turns at the cells, and llama.cpp makes one copy for each run
// of cells in each layer. A GPU is waited for after each, so here evenly spaced runs are one copy.

#include "guard.h"
#include "llama-io.h"
#include "llama-memory.h"
#include "llama.h"

#include <cstring>
#include <stdexcept>
#include <vector>

namespace {

// What llama.cpp starts a sequence's state with.
struct Header {
    uint32_t magic = 0xaf143cd8;
    llama_seq_id slot = 0;
};

// Runs of `size` bytes, which lie `stride` apart in a tensor and side by side in the state.
struct Copy {
    ggml_tensor * tensor;
    size_t place, offset, size, count, stride;
};

// Gives each piece its place in a state of `room` bytes. Tensors are copied at the end.
struct Layout {
    size_t room;
    size_t used = 0;
    std::vector<Copy> copies;

    size_t take(size_t size) {
        if (size > room - used) {
            throw std::runtime_error("the state is cut short");
        }
        used += size;
        return used - size;
    }

    void add(ggml_tensor * tensor, size_t offset, size_t size) {
        const size_t place = take(size);
        if (!copies.empty()) {
            Copy & last = copies.back();
            const bool alike = last.tensor == tensor && last.size == size && last.place + last.count * size == place;
            if (alike && last.count == 1 && offset >= last.offset + size) {
                last.stride = offset - last.offset;
            }
            if (alike && offset == last.offset + last.count * last.stride) {
                last.count++;
                return;
            }
        }
        copies.push_back({tensor, place, offset, size, 1, size});
    }
};

struct Writer : llama_io_write_i {
    uint8_t * state;
    Layout layout;

    Writer(uint8_t * state, size_t size) : state(state), layout{size} {}
    void write(const void * from, size_t size) override { memcpy(state + layout.take(size), from, size); }
    void write_tensor(ggml_tensor * tensor, size_t offset, size_t size) override { layout.add(tensor, offset, size); }
    size_t n_bytes() override { return layout.used; }
};

struct Reader : llama_io_read_i {
    const uint8_t * state;
    Layout layout;

    Reader(const uint8_t * state, size_t size) : state(state), layout{size} {}
    void read(void * to, size_t size) override { memcpy(to, state + layout.take(size), size); }
    void read_tensor(ggml_tensor * tensor, size_t offset, size_t size) override { layout.add(tensor, offset, size); }
    size_t n_bytes() override { return layout.used; }
};

}  // namespace

// Both return the bytes that they have used, or 0 on failure. No step may be in progress.
extern "C" {

size_t inferna_save_slot(llama_context * context, uint8_t * state, size_t size, llama_seq_id slot) {
    return inferna::guarded<size_t>(true, 0, [&] {
        Writer writer(state, size);
        Header header;
        header.slot = slot;
        writer.write(&header, sizeof(header));
        if (const auto memory = llama_get_memory(context)) {
            memory->state_write(writer, slot);
        }
        for (const Copy & copy : writer.layout.copies) {
            ggml_backend_tensor_get_2d(copy.tensor, state + copy.place, copy.offset, copy.size, copy.count, copy.stride, copy.size);
        }
        return writer.n_bytes();
    });
}

size_t inferna_restore_slot(llama_context * context, const uint8_t * state, size_t size, llama_seq_id slot) {
    return inferna::guarded<size_t>(true, 0, [&] {
        Reader reader(state, size);
        Header header;
        reader.read(&header, sizeof(header));
        if (header.magic != Header().magic) {
            throw std::runtime_error("this is not the state of a sequence");
        }
        if (const auto memory = llama_get_memory(context)) {
            memory->state_read(reader, slot);
        }
        for (const Copy & copy : reader.layout.copies) {
            ggml_backend_tensor_set_2d(copy.tensor, state + copy.place, copy.offset, copy.size, copy.count, copy.stride, copy.size);
        }
        return reader.n_bytes();
    });
}
}
