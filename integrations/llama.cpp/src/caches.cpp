#include "caches.h"

#include <algorithm>

#include "nodes.h"

namespace llmdump_llama {
namespace {

bool is_wanted(const ggml_tensor *view, int layer, const char *name) {
    const llmdump_site site = site_at(LLMDUMP_KIND_CACHE, layer);
    return view != nullptr && llmdump_wants(&site, name, LLMDUMP_NUL_TERMINATED);
}

// A cache is `[streams, cells, width]`, and its view `[streams, cells in use, heads, head size]`. When transposed, the
// view is `[streams, head size, heads, cells in use]` with the heads furthest apart, and the cache claims no change.
Layout cache_layout(const ggml_tensor &view) {
    const ggml_tensor &cache = *view.view_src;
    const bool is_transposed = view.nb[1] > view.nb[2];
    const int64_t streams = view.ne[3];
    const int64_t head_size = view.ne[is_transposed ? 2 : 0];

    Layout layout;
    layout.type = cache.type;
    layout.bytes = cache.nb[2] * static_cast<size_t>(streams);
    const auto add_axis = [&](int64_t size) { layout.shape[layout.rank++] = size; };
    const auto add_cells = [&] {
        layout.token_axis = static_cast<uint32_t>(layout.rank);
        add_axis(cache.ne[1]);
    };
    if (streams > 1) {
        add_axis(streams);
    }
    if (!is_transposed) {
        add_cells();
    }
    if (cache.ne[0] % head_size == 0) {
        add_axis(cache.ne[0] / head_size);
        add_axis(head_size);
    } else {
        add_axis(cache.ne[0]);
    }
    if (is_transposed) {
        add_cells();
    }
    return layout;
}

}  // namespace

Caches::Layer &Caches::at(int layer) {
    const auto index = static_cast<size_t>(layer);
    layers_.resize(std::max(layers_.size(), index + 1));
    return layers_[index];
}

void Caches::note(const ggml_tensor &node, int64_t tokens) {
    if (const ggml_tensor *input = cells_input(node, tokens)) {
        read_input(*input, tokens, cells_);
        at(cache_layer(node, 'k')).cells = span_of(cells_);
    } else if (rotates_for_cache(node, 'k')) {
        llmdump_set_fact("cache.k.rotated", "true");
    } else if (rotates_for_cache(node, 'v')) {
        llmdump_set_fact("cache.v.rotated", "true");
    } else if (node.op == GGML_OP_VIEW && node.src[0] == node.view_src) {
        if (const int layer = cache_layer(node, 'k'); layer != NO_LAYER) {
            at(layer).keys = &node;
        }
        if (const int layer = cache_layer(node, 'v'); layer != NO_LAYER) {
            at(layer).values = &node;
        }
    }
}

bool Caches::wants(int layer) const {
    const auto index = static_cast<size_t>(layer);
    return index < layers_.size() &&
           (is_wanted(layers_[index].keys, layer, "k") || is_wanted(layers_[index].values, layer, "v"));
}

void Caches::dump(int layer, std::optional<Span> positions, bool in_order, std::vector<uint8_t> &scratch) const {
    if (static_cast<size_t>(layer) >= layers_.size()) {
        return;
    }
    const Layer &found = layers_[static_cast<size_t>(layer)];
    for (const auto &[name, view] : {std::pair{"k", found.keys}, std::pair{"v", found.values}}) {
        if (!is_wanted(view, layer, name)) {
            continue;
        }
        // Only cells whose positions are known count as tokens. The axis is marked even with none, so that a
        // recording still stores only the changes.
        Span known;
        int64_t first_cell = 0;
        if (positions && found.cells && view->ne[3] == 1) {
            known = *positions;
            first_cell = found.cells->first % view->view_src->ne[1];
            if (in_order && first_cell == known.first) {
                known = {0, known.end()};
                first_cell = 0;
            }
        }
        const Layout layout = cache_layout(*view);
        const void *data = host_bytes(*view->view_src, view->view_offs, layout.bytes, scratch);
        const llmdump_tensor tensor = describe(layout, data, known, first_cell);
        const llmdump_site site = site_at(LLMDUMP_KIND_CACHE, layer);
        llmdump_dump(&site, name, LLMDUMP_NUL_TERMINATED, LLMDUMP_FORM_TENSOR, &tensor);
    }
}

}  // namespace llmdump_llama
