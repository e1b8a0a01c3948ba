#include "tensors.h"

#include <algorithm>

#include "nodes.h"

namespace llmdump_llama {

Layout layout_of(const ggml_tensor &tensor, int64_t rows) {
    const ggml_tensor *shaped = &tensor;
    int axis = token_axis(tensor, rows);
    // A reshape that merges the tokens into another axis has the same bytes as its source, which still shows them.
    while (axis < 0 && shaped->op == GGML_OP_RESHAPE) {
        shaped = shaped->src[0];
        axis = token_axis(*shaped, rows);
    }
    shaped = axis < 0 ? &tensor : shaped;

    Layout layout;
    layout.type = tensor.type;
    layout.bytes = ggml_nbytes(&tensor);
    layout.rank = static_cast<size_t>(std::max(ggml_n_dims(shaped), axis + 1));
    std::reverse_copy(shaped->ne, shaped->ne + layout.rank, layout.shape.begin());
    if (axis >= 0) {
        layout.token_axis = static_cast<uint32_t>(layout.rank) - 1 - static_cast<uint32_t>(axis);
    }
    if (!ggml_is_contiguous(&tensor)) {
        auto &strides = layout.strides.emplace();
        for (size_t inner = 0; inner < layout.rank; ++inner) {
            const auto blocks = static_cast<int64_t>(tensor.nb[inner] / ggml_type_size(tensor.type));
            strides[layout.rank - 1 - inner] = inner == 0 ? blocks : blocks * ggml_blck_size(tensor.type);
        }
    }
    return layout;
}

const void *host_bytes(const ggml_tensor &tensor, size_t offset, size_t bytes, std::vector<uint8_t> &scratch) {
    ggml_backend_buffer_t buffer = tensor.view_src != nullptr ? tensor.view_src->buffer : tensor.buffer;
    // ggml would abort. As a null pointer it is counted as a drop.
    if (buffer == nullptr || tensor.data == nullptr) {
        return nullptr;
    }
    if (ggml_backend_buffer_is_host(buffer)) {
        return static_cast<const uint8_t *>(tensor.data) + offset;
    }
    scratch.resize(std::max(scratch.size(), bytes));
    ggml_backend_tensor_get(&tensor, scratch.data(), offset, bytes);
    return scratch.data();
}

llmdump_tensor describe(const Layout &layout, const void *data, std::optional<Span> positions, int64_t skipped) {
    llmdump_tensor tensor{};
    tensor.struct_size = sizeof tensor;
    tensor.dtype = LLMDUMP_DTYPE_GGML;
    tensor.dtype_code = layout.type;
    tensor.data = data;
    tensor.bytes = layout.bytes;
    tensor.rank = layout.rank;
    tensor.shape = layout.shape.data();
    tensor.strides = layout.strides ? layout.strides->data() : nullptr;
    if (layout.token_axis && positions) {
        tensor.has_token_axis = 1;
        tensor.token_axis = *layout.token_axis;
        tensor.first_position = static_cast<uint64_t>(positions->first);
        tensor.padding_before = static_cast<size_t>(skipped);
        tensor.padding_after = static_cast<size_t>(layout.shape[*layout.token_axis] - skipped - positions->count);
    }
    return tensor;
}

llmdump_site site_at(llmdump_kind kind, int chunk) {
    llmdump_site site{};
    site.struct_size = sizeof site;
    site.kind = kind;
    site.flags = LLMDUMP_SITE_CHUNK;
    site.position.chunk = static_cast<uint64_t>(chunk);
    return site;
}

}  // namespace llmdump_llama
