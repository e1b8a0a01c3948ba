#include "tensors.h"

#include <algorithm>

#include "nodes.h"

namespace llmdump_llama {
namespace {

Layout flat(ggml_type type, int64_t count) {
    Layout layout;
    layout.type = type;
    layout.bytes = ggml_row_size(type, count);
    layout.rank = 1;
    layout.shape[0] = count;
    layout.token_axis = 0;
    return layout;
}

}  // namespace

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

size_t select_rows(Layout &layout, Span rows) {
    const size_t axis = *layout.token_axis;
    std::array<int64_t, GGML_MAX_DIMS> dense{};
    int64_t stride = 1;
    for (size_t each = layout.rank; each-- > 0; stride *= layout.shape[each]) {
        dense[each] = stride;
    }
    const size_t row_bytes = ggml_row_size(layout.type, layout.strides.value_or(dense)[axis]);
    const size_t offset = row_bytes * static_cast<size_t>(rows.first);
    layout.bytes -= row_bytes * static_cast<size_t>(layout.shape[axis] - rows.count);
    layout.shape[axis] = rows.count;
    if (axis > 0 && !layout.strides) {
        layout.strides = dense;
    }
    return offset;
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

llmdump_site in_step(llmdump_site site, const llmdump_position &at) {
    site.flags = LLMDUMP_SITE_POSITION;
    site.position.sequence = at.sequence;
    site.position.step = at.step;
    return site;
}

void dump_list(const llmdump_site &site, const char *name, const int32_t *values, int64_t count,
               std::optional<Span> positions) {
    const Layout layout = flat(GGML_TYPE_I32, count);
    const llmdump_tensor tensor = describe(layout, values, positions);
    llmdump_dump(&site, name, LLMDUMP_NUL_TERMINATED, LLMDUMP_FORM_LIST, &tensor);
}

void dump_number(const llmdump_site &site, const char *name, int64_t value) {
    const Layout layout = flat(GGML_TYPE_I64, 1);
    const llmdump_tensor tensor = describe(layout, &value, std::nullopt);
    llmdump_dump(&site, name, LLMDUMP_NUL_TERMINATED, LLMDUMP_FORM_NUMBER, &tensor);
}

void dump_text(const llmdump_site &site, const char *name, std::string_view text) {
    const Layout layout = flat(GGML_TYPE_I8, static_cast<int64_t>(text.size()));
    llmdump_tensor tensor = describe(layout, text.data(), std::nullopt);
    tensor.dtype = LLMDUMP_DTYPE_U8;
    tensor.dtype_code = 0;
    llmdump_dump(&site, name, LLMDUMP_NUL_TERMINATED, LLMDUMP_FORM_TEXT, &tensor);
}

}  // namespace llmdump_llama
