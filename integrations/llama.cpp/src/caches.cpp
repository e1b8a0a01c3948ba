#include "caches.h"

#include <algorithm>

#include "nodes.h"

namespace llmdump_llama {
namespace {

bool is_wanted(const ggml_tensor *view, const llmdump_site &site, const char *name) {
    return view != nullptr && llmdump_wants(&site, name, LLMDUMP_NUL_TERMINATED);
}

// A cache is `[streams, cells, width]`, and its view `[streams, cells in use, heads, head size]`. When transposed, the
// view is `[streams, head size, heads, cells in use]` with the heads furthest apart, and the cache claims no change.
// The layout is that of one stream, which is a slot's own cache or the one that all share.
Layout cache_layout(const ggml_tensor &view) {
    const ggml_tensor &cache = *view.view_src;
    const bool is_transposed = view.nb[1] > view.nb[2];
    const int64_t head_size = view.ne[is_transposed ? 2 : 0];

    Layout layout;
    layout.type = cache.type;
    layout.bytes = cache.nb[2];
    const auto add_axis = [&](int64_t size) { layout.shape[layout.rank++] = size; };
    const auto add_cells = [&] {
        layout.token_axis = static_cast<uint32_t>(layout.rank);
        add_axis(cache.ne[1]);
    };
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

void Caches::begin_graph() {
    for (Layer &layer : layers_) {
        layer.keys = layer.values = nullptr;
        layer.cells.clear();
    }
}

void Caches::note(const ggml_tensor &node, int64_t tokens) {
    if (const ggml_tensor *input = cells_input(node, tokens)) {
        read_input(*input, tokens, at(cache_layer(node, 'k')).cells);
    } else if (node.op == GGML_OP_VIEW && node.src[0] == node.view_src) {
        if (const int layer = cache_layer(node, 'k'); layer != NO_LAYER) {
            at(layer).keys = &node;
        }
        if (const int layer = cache_layer(node, 'v'); layer != NO_LAYER) {
            at(layer).values = &node;
        }
    }
}

bool Caches::is_any_found() const {
    return std::any_of(layers_.begin(), layers_.end(), [](const Layer &layer) { return layer.keys != nullptr; });
}

bool Caches::wants(int layer, const Step &step) const {
    const auto index = static_cast<size_t>(layer);
    const llmdump_site site = in_step(site_at(LLMDUMP_KIND_CACHE, layer), step.at);
    return index < layers_.size() &&
           (is_wanted(layers_[index].keys, site, "k") || is_wanted(layers_[index].values, site, "v"));
}

void Caches::dump(int layer, const Step &step, bool is_exact, std::vector<uint8_t> &scratch) {
    if (static_cast<size_t>(layer) >= layers_.size()) {
        return;
    }
    Layer &found = layers_[static_cast<size_t>(layer)];
    const llmdump_site site = in_step(site_at(LLMDUMP_KIND_CACHE, layer), step.at);
    const std::optional<Span> cells = found.cells.empty() ? std::nullopt : span_of(found.cells, step.rows);
    // Shifting, rolling back and restoring a cache write where no graph shows, and then the positions do not go on.
    const bool goes_on = step.positions && step.positions->first == found.next_position;
    found.next_position = step.positions ? std::optional(step.positions->end()) : std::nullopt;
    for (const auto &[name, view] : {std::pair{"k", found.keys}, std::pair{"v", found.values}}) {
        if (!is_wanted(view, site, name)) {
            continue;
        }
        const ggml_tensor &cache = *view->view_src;
        // Only cells whose positions are known count as tokens. The axis is marked even with none, so that a
        // recording still stores only the changes.
        Span known;
        int64_t first_cell = 0;
        if (step.positions && cells) {
            known = *step.positions;
            first_cell = cells->first % cache.ne[1];
            if (step.is_in_order && (step.is_alone || cache.ne[2] > 1) && first_cell == known.first) {
                known = {0, known.end()};
                first_cell = 0;
            }
        }
        size_t offset = view->view_offs;
        if (!found.cells.empty()) {
            offset = cache.nb[2] * static_cast<size_t>(found.cells[static_cast<size_t>(step.rows.first)] / cache.ne[1]);
        }
        const Layout layout = cache_layout(*view);
        llmdump_tensor tensor = describe(layout, host_bytes(cache, offset, layout.bytes, scratch), known, first_cell);
        if (!is_exact && goes_on && cells && (step.is_alone || cache.ne[2] > 1)) {
            tensor.written_first = static_cast<size_t>(cells->first % cache.ne[1]);
            tensor.written_count = static_cast<size_t>(cells->count);
        }
        llmdump_dump(&site, name, LLMDUMP_NUL_TERMINATED, LLMDUMP_FORM_TENSOR, &tensor);
    }
}

}  // namespace llmdump_llama
