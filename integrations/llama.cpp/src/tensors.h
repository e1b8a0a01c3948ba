// From ggml's tensors, on any backend, to llmdump's.

#pragma once

#include <ggml-backend.h>
#include <llmdump.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace llmdump_llama {

// A run of consecutive indices: positions, rows or cells.
struct Span {
    int64_t first = 0;
    int64_t count = 0;

    int64_t end() const { return first + count; }
};

template <typename Integer>
std::optional<Span> span_of(const std::vector<Integer> &all, Span part) {
    const Integer *values = all.data() + part.first;
    for (int64_t index = 0; index < part.count; ++index) {
        if (values[index] < 0 || values[index] - values[0] != index) {
            return std::nullopt;
        }
    }
    return Span{part.count == 0 ? 0 : values[0], part.count};
}

// The rows of a graph that belong to one sequence.
struct Step {
    llmdump_position at;
    Span rows;
    // Absent if they are not consecutive.
    std::optional<Span> positions;
    // Whether none of its earlier positions has been moved, and whether no other sequence has used the context.
    bool is_in_order;
    bool is_alone;
};

// A graph's input is there from the start, so it can be read before the node that uses it has been computed.
template <typename Integer>
void read_input(const ggml_tensor &input, int64_t count, std::vector<Integer> &values) {
    values.resize(static_cast<size_t>(count));
    if (count > 0) {
        ggml_backend_tensor_get(&input, values.data(), 0, values.size() * sizeof(Integer));
    }
}

// Axes are outermost first, as in NumPy: the reverse of ggml's order.
struct Layout {
    ggml_type type = GGML_TYPE_F32;
    size_t bytes = 0;
    size_t rank = 0;
    std::array<int64_t, GGML_MAX_DIMS> shape{};
    // In elements. Absent when dense.
    std::optional<std::array<int64_t, GGML_MAX_DIMS>> strides;
    std::optional<uint32_t> token_axis;
};

// Without the outer axes of size 1, unless one is that of the `rows` tokens.
Layout layout_of(const ggml_tensor &tensor, int64_t rows);

// Narrows `layout` to some of its tokens, and gives the offset of the first in bytes.
size_t select_rows(Layout &layout, Span rows);

// The tensor's own memory if the host can read it, or else a copy in `scratch`.
const void *host_bytes(const ggml_tensor &tensor, size_t offset, size_t bytes, std::vector<uint8_t> &scratch);

// With a token axis if `positions` are known. They start at index `skipped`, and all other indices are padding.
llmdump_tensor describe(const Layout &layout, const void *data, std::optional<Span> positions, int64_t skipped = 0);

// A chunk of the current step.
llmdump_site site_at(llmdump_kind kind, int chunk = 0);
// The same chunk in the sequence and step of `at`.
llmdump_site in_step(llmdump_site site, const llmdump_position &at);

// These are text, so they are kept where tensors are only summarised.
void dump_list(const llmdump_site &site, const char *name, const int32_t *values, int64_t count,
               std::optional<Span> positions = std::nullopt);
void dump_number(const llmdump_site &site, const char *name, int64_t value);
void dump_text(const llmdump_site &site, const char *name, std::string_view text);

}  // namespace llmdump_llama
