#include "nodes.h"

#include <ggml-backend.h>

#include <algorithm>
#include <charconv>
#include <string_view>

namespace llmdump_llama {
namespace {

bool starts_with(std::string_view text, std::string_view prefix) {
    return text.substr(0, prefix.size()) == prefix;
}

int parse_layer(std::string_view digits) {
    uint16_t layer = 0;
    const char *end = digits.data() + digits.size();
    const auto parsed = std::from_chars(digits.data(), end, layer);
    return parsed.ec == std::errc() && parsed.ptr == end ? layer : NO_LAYER;
}

bool is_weight(const ggml_tensor &tensor) {
    return tensor.buffer != nullptr &&
           ggml_backend_buffer_get_usage(tensor.buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
}

// Not by the input flag: on another backend a node reads the scheduler's copy of an input, which lacks it.
const ggml_tensor *index_input(const ggml_tensor &node, ggml_type type) {
    const ggml_tensor *input = node.src[1];
    return input != nullptr && input->op == GGML_OP_NONE && input->type == type && ggml_is_vector(input) ? input
                                                                                                         : nullptr;
}

// A node on one backend reads a tensor of another through a copy, which is called BACKEND#name#0.
std::string_view copied_name(const ggml_tensor &tensor) {
    const std::string_view name = tensor.name;
    const size_t start = name.find('#');
    return start == std::string_view::npos ? "" : name.substr(start + 1, name.rfind('#') - start - 1);
}

std::string_view original_name(const ggml_tensor &tensor) {
    const std::string_view copied = copied_name(tensor);
    return copied.empty() ? tensor.name : copied;
}

struct NameParts {
    // Empty if the name is automatic.
    std::string_view stem;
    int layer = NO_LAYER;
    std::string_view suffixes;
};

NameParts split_name(std::string_view name) {
    NameParts parts;
    parts.stem = name.substr(0, name.find(" ("));
    parts.suffixes = name.substr(parts.stem.size());
    if (starts_with(parts.stem, "node_") || starts_with(parts.stem, "leaf_")) {
        return {};
    }
    if (const size_t dash = parts.stem.rfind('-'); dash != std::string_view::npos) {
        parts.layer = parse_layer(parts.stem.substr(dash + 1));
        parts.stem = parts.layer == NO_LAYER ? parts.stem : parts.stem.substr(0, dash);
    }
    return parts;
}

}  // namespace

Label label_of(const ggml_tensor &node) {
    const NameParts parts = split_name(node.name);
    Label label{{}, parts.layer};
    char *end = label.name.data();
    const auto append = [&](std::string_view text) { end = std::copy(text.begin(), text.end(), end); };
    if (!parts.stem.empty()) {
        append(parts.stem);
        append(parts.suffixes);
        return label;
    }
    for (const char letter : std::string_view(ggml_op_desc(&node)).substr(0, MAX_OPERATION_NAME)) {
        *end++ = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
    // A backend may reorder the graph, so the number of the repeat alone would not be the same everywhere.
    const ggml_tensor *source = node.src[node.op == GGML_OP_MUL_MAT ? 1 : 0];
    if (source != nullptr && !is_weight(*source)) {
        if (const std::string_view stem = split_name(original_name(*source)).stem; !stem.empty()) {
            append(" (");
            append(stem);
            append(")");
        }
    }
    return label;
}

bool reads(const ggml_tensor &node, const ggml_tensor &earlier) {
    return std::any_of(std::begin(node.src), std::end(node.src), [&](const ggml_tensor *source) {
        return source == &earlier ||
               (source != nullptr && source->op == GGML_OP_NONE && copied_name(*source) == earlier.name &&
                ggml_are_same_shape(source, &earlier));
    });
}

bool begins_with(const ggml_tensor &node, const ggml_tensor &earlier) {
    const ggml_tensor *reader = &node;
    for (int depth = 0; depth < 4 && reader != nullptr; ++depth) {
        if (reads(*reader, earlier)) {
            return true;
        }
        reader = reader->src[reader->op == GGML_OP_MUL_MAT ? 1 : 0];
    }
    return false;
}

std::optional<WeightName> weight_name(const ggml_tensor &tensor) {
    std::string_view name = original_name(tensor);
    const size_t suffix = name.rfind('.');
    if (tensor.op != GGML_OP_NONE || suffix == std::string_view::npos) {
        return std::nullopt;
    }
    WeightName parts{name.substr(0, suffix), NO_LAYER, name.substr(suffix) == ".weight"};
    if (const size_t dot = name.find('.', 4); starts_with(name, "blk.") && dot < suffix) {
        parts.layer = parse_layer(name.substr(4, dot - 4));
        parts.kind.remove_prefix(dot + 1);
    }
    return parts;
}

int layer_of_weights(const ggml_tensor &node) {
    for (const ggml_tensor *source : {node.src[0], node.src[1]}) {
        const std::optional<WeightName> name = source != nullptr ? weight_name(*source) : std::nullopt;
        if (name && name->layer != NO_LAYER) {
            return name->layer;
        }
    }
    return NO_LAYER;
}

// Newer versions look the table up a second time, for batches that mix tokens and embeddings.
bool is_token_lookup(const ggml_tensor &node) {
    return original_name(*node.src[0]) == "token_embd.weight" && original_name(*node.src[1]) == "inp_tokens";
}

bool is_layer_output(const Label &label) {
    return label.layer != NO_LAYER && std::string_view(label.name.data()) == "l_out";
}

bool may_end_layer(const ggml_tensor &node) {
    const bool is_last_step = node.op == GGML_OP_ADD || node.op == GGML_OP_MUL || node.op == GGML_OP_SCALE;
    return is_last_step && node.type == GGML_TYPE_F32 && ggml_is_matrix(&node);
}

const ggml_tensor *attention_mask(const ggml_tensor &node) {
    return node.op == GGML_OP_FLASH_ATTN_EXT ? node.src[3] : node.op == GGML_OP_SOFT_MAX ? node.src[1] : nullptr;
}

const ggml_tensor *mask_input(const ggml_tensor &node) {
    const bool casts_mask =
        node.op == GGML_OP_CPY && original_name(*node.src[0]).find("kq_mask") != std::string_view::npos;
    return casts_mask ? node.src[0] : attention_mask(node);
}

const ggml_tensor *cells_of_columns(const ggml_tensor &node) {
    return node.op == GGML_OP_FLASH_ATTN_EXT ? node.src[5] : nullptr;
}

bool scores_vocabulary(const ggml_tensor &node) {
    const std::string_view matrix = node.op == GGML_OP_MUL_MAT ? original_name(*node.src[0]) : "";
    return matrix == "output.weight" || matrix == "token_embd.weight";
}

bool is_embeddings_norm(const Label &label) {
    return label.layer == 0 && std::string_view(label.name.data()) == "inp_norm";
}

bool is_logits(const ggml_tensor &node) {
    return (node.flags & GGML_TENSOR_FLAG_OUTPUT) != 0 && std::string_view(node.name) == "result_output";
}

bool is_in_head(const Label &label) {
    return is_result(label) || (label.layer == NO_LAYER && std::string_view(label.name.data()) == "norm");
}

bool is_result(const Label &label) {
    return label.layer == NO_LAYER && starts_with(label.name.data(), "result_");
}

bool views_storage(const ggml_tensor &node) {
    const ggml_tensor &base = node.view_src != nullptr ? *node.view_src : node;
    return starts_with(base.name, "cache_") || is_weight(base);
}

const ggml_tensor *given_embeddings(const ggml_tensor &node) {
    for (const ggml_tensor *source : node.src) {
        if (source != nullptr && source->op == GGML_OP_NONE && original_name(*source) == "embd") {
            return source;
        }
    }
    return nullptr;
}

const ggml_tensor *positions_input(const ggml_tensor &node, int64_t tokens) {
    const bool reads_positions = node.op == GGML_OP_ROPE || (node.op == GGML_OP_GET_ROWS &&
                                                             starts_with(node.src[0]->name, "position_embd.weight"));
    const ggml_tensor *input = reads_positions ? index_input(node, GGML_TYPE_I32) : nullptr;
    // Models for images have four positions a token, of which the first come first.
    return input != nullptr && input->ne[0] >= tokens ? input : nullptr;
}

const ggml_tensor *output_rows_input(const ggml_tensor &node, int64_t tokens) {
    if (node.op != GGML_OP_GET_ROWS) {
        return nullptr;
    }
    const ggml_tensor &from = *node.src[0];
    const bool picks_tokens = ggml_is_matrix(&from) && from.ne[1] == tokens && !is_weight(from) && !views_storage(from);
    return picks_tokens ? index_input(node, GGML_TYPE_I32) : nullptr;
}

const ggml_tensor *cells_input(const ggml_tensor &node, int64_t tokens) {
    const bool writes_keys = node.op == GGML_OP_SET_ROWS && cache_layer(node, 'k') != NO_LAYER;
    const ggml_tensor *input = writes_keys ? index_input(node, GGML_TYPE_I64) : nullptr;
    return input != nullptr && input->ne[0] == tokens ? input : nullptr;
}

int cache_layer(const ggml_tensor &node, char kind) {
    const std::string_view prefix = kind == 'k' ? "cache_k_l" : "cache_v_l";
    const std::string_view name = node.view_src != nullptr ? node.view_src->name : "";
    return starts_with(name, prefix) ? parse_layer(name.substr(prefix.size())) : NO_LAYER;
}

bool rotates_for_cache(const ggml_tensor &node, char kind) {
    const std::string_view matrix = node.op == GGML_OP_MUL_MAT ? original_name(*node.src[0]) : "";
    // One matrix for the graph in b9222, and one for each layer since.
    return matrix == (kind == 'k' ? "attn_inp_k_rot" : "attn_inp_v_rot") ||
           starts_with(matrix, kind == 'k' ? "cache_k_rot_l" : "cache_v_rot_l");
}

// The recursion ends within a layer's attention, where alone a head count can equal the token count.
int token_axis(const ggml_tensor &node, int64_t rows) {  // NOLINT(misc-no-recursion)
    int innermost = -1;
    int outermost = -1;
    for (int axis = GGML_MAX_DIMS - 1; axis > 0; --axis) {
        if (node.ne[axis] == rows) {
            innermost = axis;
            outermost = std::max(outermost, axis);
        }
    }
    // Of a single token, any axis of size 1 is true.
    if (innermost == outermost || rows == 1) {
        return innermost;
    }
    const ggml_tensor *source = node.src[node.op == GGML_OP_MUL_MAT ? 1 : 0];
    int inherited = -1;
    if (node.op == GGML_OP_PERMUTE) {
        const int before = token_axis(*source, rows);
        inherited = before < 0 ? -1 : node.op_params[before];
    } else if (node.op == GGML_OP_MUL_MAT || node.op == GGML_OP_SOFT_MAX ||
               (source != nullptr && node.op != GGML_OP_FLASH_ATTN_EXT && ggml_are_same_shape(source, &node))) {
        inherited = token_axis(*source, rows);
    }
    return inherited > 0 && node.ne[inherited] == rows ? inherited : outermost;
}

}  // namespace llmdump_llama
