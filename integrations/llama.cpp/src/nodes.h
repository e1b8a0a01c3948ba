// What llama.cpp's graphs mean. They have no public description, so all that we assume about them is here.

#pragma once

#include <ggml.h>

#include <array>
#include <cstdint>

namespace llmdump_llama {

constexpr int NO_LAYER = -1;

constexpr size_t MAX_OPERATION_NAME = 32;

// With room for brackets and the number of a repeat.
using Name = std::array<char, MAX_OPERATION_NAME + GGML_MAX_NAME + 16>;

struct Label {
    Name name;
    int layer;
};

// `Qcur-3 (view)` is `Qcur (view)` in layer 3. Automatic names change with the settings, so the operation and its
// source stand in: `get_rows (attn_out)`.
Label label_of(const ggml_tensor &node);

// Whether `earlier`, or its copy on another backend, is a source of `node`.
bool reads(const ggml_tensor &node, const ggml_tensor &earlier);

// The lookup of the token embeddings. It comes first even when it is skipped because the batch brings its own.
bool starts_graph(const ggml_tensor &node);
bool is_skipped(const ggml_tensor &node);
bool is_layer_output(const Label &label);
// llama.cpp counts it as part of layer 0, and Transformers does not.
bool is_embeddings_norm(const Label &label);
bool is_logits(const ggml_tensor &node);
// A quick test that passes at least the layers' outputs, the logits and the choice of output rows.
inline bool may_be_landmark(const ggml_tensor &node) {
    return node.name[0] == 'l' || node.op == GGML_OP_GET_ROWS || (node.flags & GGML_TENSOR_FLAG_OUTPUT) != 0;
}
// The final norm and what follows it.
bool is_in_head(const Label &label);
// A view of a weight, or a view or a cast of a cache, which is no result of this graph.
bool views_storage(const ggml_tensor &node);

// Each of these gives one of the graph's inputs if `node` reads it, and otherwise null.
const ggml_tensor *given_embeddings(const ggml_tensor &node);
const ggml_tensor *positions_input(const ggml_tensor &node, int64_t tokens);
// The rows that go on into the rest of the last layer, because logits are wanted for them.
const ggml_tensor *output_rows_input(const ggml_tensor &node, int64_t tokens);
// The cells of the K cache that this graph's tokens are written to.
const ggml_tensor *cells_input(const ggml_tensor &node, int64_t tokens);

// The layer of the cache that `node` views, if that is a cache of this kind ('k' or 'v').
int cache_layer(const ggml_tensor &node, char kind);

// Whether `node` turns keys ('k') or values ('v') by a Hadamard matrix, as is done before a cache quantizes them.
bool rotates_for_cache(const ggml_tensor &node, char kind);

// Which of ggml's axes runs over `rows` tokens, or -1.
int token_axis(const ggml_tensor &node, int64_t rows);

}  // namespace llmdump_llama
