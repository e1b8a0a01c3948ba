// What llama.cpp's graphs mean. They have no public description, so all that we assume about them is here.

#pragma once

#include <ggml.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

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

// Whether `node`, or one of the few nodes that lead up to it, reads `earlier`.
bool begins_with(const ggml_tensor &node, const ggml_tensor &earlier);

struct WeightName {
    std::string_view kind;
    int layer;
    // Not a bias or a scale. Only what a product or a lookup reads is really a matrix.
    bool is_matrix;
};

// `blk.3.attn_q.weight` is `attn_q` in layer 3.
std::optional<WeightName> weight_name(const ggml_tensor &tensor);
// The layer whose weights `node` reads.
int layer_of_weights(const ggml_tensor &node);

// The lookup of the token embeddings. It comes first even when it is skipped because the batch brings its own.
bool is_token_lookup(const ggml_tensor &node);
inline bool starts_graph(const ggml_tensor &node) {
    return node.op == GGML_OP_GET_ROWS && is_token_lookup(node);
}
inline bool is_skipped(const ggml_tensor &node) {
    return (node.flags & GGML_TENSOR_FLAG_COMPUTE) == 0;
}
// It computes nothing.
inline bool is_view(const ggml_tensor &node) {
    return node.op == GGML_OP_RESHAPE || node.op == GGML_OP_VIEW || node.op == GGML_OP_PERMUTE ||
           node.op == GGML_OP_TRANSPOSE;
}
bool is_layer_output(const Label &label);
// A sum or a norm's last step, with a row for each token.
bool may_end_layer(const ggml_tensor &node);
// The mask, if `node` is the one of a layer's attention that applies it.
const ggml_tensor *attention_mask(const ggml_tensor &node);
// The same as an input, which can be read at once. In b9222 the first node to read it casts it for flash attention.
const ggml_tensor *mask_input(const ggml_tensor &node);
// In newer versions, flash attention may list the cell that each column of its mask stands for.
const ggml_tensor *cells_of_columns(const ggml_tensor &node);
// The product that gives each token of the vocabulary a score.
bool scores_vocabulary(const ggml_tensor &node);
// llama.cpp counts it as part of layer 0, and Transformers does not.
bool is_embeddings_norm(const Label &label);
bool is_logits(const ggml_tensor &node);
// A quick test that passes at least the layers' outputs, the logits and the choice of output rows.
inline bool may_be_landmark(const ggml_tensor &node) {
    return node.name[0] == 'l' || node.op == GGML_OP_GET_ROWS || (node.flags & GGML_TENSOR_FLAG_OUTPUT) != 0;
}
// The final norm and what follows it.
bool is_in_head(const Label &label);
// What llama.cpp hands to the program.
bool is_result(const Label &label);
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
