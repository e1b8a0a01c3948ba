#include "tap.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <string_view>

namespace llmdump_llama {
namespace {

constexpr Name EMBEDDINGS{"embeddings"};
constexpr Name OUTPUT{"output"};
constexpr Name LOGITS{"logits"};

bool is_switched_on(const char *variable) {
    const char *set = std::getenv(variable);
    std::string value;
    for (const char letter : std::string_view(set != nullptr ? set : "")) {
        if (letter > ' ') {
            value += static_cast<char>(letter | ' ');
        }
    }
    return !(value.empty() || value == "0" || value == "false" || value == "off" || value == "no");
}

void copy_bytes(const ggml_tensor &tensor, std::vector<uint8_t> &bytes) {
    bytes.resize(ggml_nbytes(&tensor));
    ggml_backend_tensor_get(&tensor, bytes.data(), 0, bytes.size());
}

}  // namespace

Tap::Tap(const llama_model *model, const char *model_path)
    : inner_requested(is_switched_on("LLMDUMP_LLAMA_INNER")), model_(model, model_path) {}

bool Tap::ask(const ggml_tensor &node) {
    if (starts_graph(node)) {
        begin_graph(node);
    }
    if (graph_.stage == Stage::Outside) {
        // The only other graph with a rotation is the one that moves cached keys to new positions.
        if (node.op == GGML_OP_ROPE) {
            timeline_.note_shift();
        }
        return false;
    }
    if (!graph_.is_placed) {
        find_positions(node);
    }
    const bool is_wanted = graph_.is_dumped && !is_skipped(node) && consider(node);
    if (is_logits(node)) {
        graph_.stage = Stage::Outside;
    }
    return is_wanted;
}

bool Tap::consider(const ggml_tensor &node) {
    if (graph_.with_caches) {
        caches_.note(node, graph_.tokens);
    }
    // Most nodes go no further.
    const bool may_matter =
        graph_.with_inner || graph_.is_holding || !with_output_rows_.empty() || may_be_landmark(node);
    if (!may_matter || views_storage(node)) {
        return false;
    }
    if (tokens_.empty() && graph_.stage == Stage::Inputs) {
        if (const ggml_tensor *given = given_embeddings(node)) {
            hold_embeddings(*given);
        }
    }
    const Label label = label_of(node);
    const llmdump_site site = enter(label);
    if (graph_.is_holding && graph_.is_placed && graph_.stage != Stage::Inputs) {
        release_held();
    }
    follow_output_rows(node);
    plan(node, label, site);
    return plan_.item || plan_.as_embeddings || plan_.cache_layer != NO_LAYER;
}

void Tap::take(const ggml_tensor &node) {
    if (plan_.as_embeddings) {
        hold_embeddings(node);
    }
    if (plan_.cache_layer != NO_LAYER) {
        caches_.dump(plan_.cache_layer, timeline_.positions(), timeline_.is_in_order(), scratch_);
    }
    if (plan_.item && graph_.is_holding) {
        held_.resize(std::max(held_.size(), graph_.held + 1));
        Copy &copy = held_[graph_.held++];
        copy.item = *plan_.item;
        copy_bytes(node, copy.bytes);
    } else if (plan_.item) {
        write(*plan_.item, host_bytes(node, 0, plan_.item->layout.bytes, scratch_));
    }
}

void Tap::abandon_graph() noexcept {
    graph_.is_dumped = false;
    graph_.is_placed = true;
    timeline_.note_unseen_graph();
    // A dump of nothing is counted and logged as a drop, so the run shows the loss.
    llmdump_dump_tensor(LLMDUMP_KIND_INPUTS, "the rest of the step, for lack of memory", nullptr);
}

void Tap::begin_graph(const ggml_tensor &lookup) {
    graph_ = {};
    const Timeline::Turn turn = paused ? Timeline::Turn::Others : timeline_.claim();
    if (turn == Timeline::Turn::Others) {
        timeline_.note_unseen_graph();
        if (!paused && LLMDUMP_ENABLED(LLMDUMP_KIND_INPUTS)) {
            llmdump_set_fact("runtime.other_contexts", "not dumped");
        }
        graph_.stage = Stage::Inputs;
        graph_.is_placed = true;
        return;
    }
    timeline_.begin_step();
    graph_.stage = Stage::Inputs;
    graph_.is_dumped = llmdump_may_dump(LLMDUMP_KIND_INPUTS);
    graph_.with_caches = llmdump_may_dump(LLMDUMP_KIND_CACHE);
    graph_.with_inner = inner_requested;
    graph_.width = lookup.ne[0];
    graph_.tokens = lookup.ne[1];
    read_input(*lookup.src[1], is_skipped(lookup) ? 0 : graph_.tokens, tokens_);

    is_model_recorded_ = is_model_recorded_ && turn == Timeline::Turn::Kept;
    if (graph_.is_dumped) {
        if (!is_model_recorded_) {
            model_.record(*lookup.src[0]);
            is_model_recorded_ = true;
        }
        caches_.begin_graph();
        with_output_rows_.clear();
    }
    if (graph_.is_dumped && graph_.with_inner) {
        for (auto &repeat : repeats_) {
            repeat.second = 0;
        }
    }
    if (model_.is_recurrent()) {
        place_by_counting();
    }
}

void Tap::find_positions(const ggml_tensor &node) {
    if (const ggml_tensor *positions = positions_input(node, graph_.tokens)) {
        read_input(*positions, graph_.tokens, positions_);
        place(span_of(positions_));
    } else if (const ggml_tensor *cells = cells_input(node, graph_.tokens)) {
        // With ALiBi or no positional encoding, the cells are all that the graph shows.
        read_input(*cells, graph_.tokens, cells_);
        positions_.resize(cells_.size());
        std::transform(cells_.begin(), cells_.end(), positions_.begin(),
                       [&](int64_t cell) { return static_cast<int32_t>(cell % node.view_src->ne[1]); });
        place(span_of(positions_));
    } else if ((node.flags & GGML_TENSOR_FLAG_OUTPUT) != 0 && is_in_head(label_of(node))) {
        place_by_counting();
    }
}

void Tap::place(std::optional<Span> positions) {
    graph_.is_placed = true;
    timeline_.place_step(positions, tokens_);
}

void Tap::place_by_counting() {
    positions_.resize(static_cast<size_t>(graph_.tokens));
    std::iota(positions_.begin(), positions_.end(), static_cast<int32_t>(timeline_.next_position()));
    place(span_of(positions_));
}

// By what a node reads, not by where it stands: one branch may be cut down while the other is still being computed.
void Tap::follow_output_rows(const ggml_tensor &node) {
    const auto is_read = [&](const ggml_tensor *earlier) { return reads(node, *earlier); };
    if (std::any_of(with_output_rows_.rbegin(), with_output_rows_.rend(), is_read)) {
        with_output_rows_.push_back(&node);
    } else if (const ggml_tensor *rows = output_rows_input(node, graph_.tokens)) {
        read_input(*rows, rows->ne[0], output_rows_);
        with_output_rows_.push_back(&node);
    }
}

llmdump_site Tap::enter(const Label &label) {
    if (label.layer != NO_LAYER) {
        graph_.stage = Stage::Layers;
        graph_.layer = label.layer;
        graph_.is_between_layers = is_layer_output(label);
    } else if (graph_.is_between_layers) {
        graph_.is_between_layers = false;
        ++graph_.layer;
        if (is_in_head(label) || graph_.layer == model_.layers()) {
            graph_.stage = Stage::Head;
        }
    } else if (graph_.stage == Stage::Layers && std::strncmp(label.name.data(), "result_", 7) == 0) {
        graph_.stage = Stage::Head;
    }
    return graph_.stage == Stage::Layers
               ? site_at(LLMDUMP_KIND_CHUNK_OUTPUT, graph_.layer)
               : site_at(graph_.stage == Stage::Inputs ? LLMDUMP_KIND_INPUTS : LLMDUMP_KIND_RESPONSE);
}

void Tap::plan(const ggml_tensor &node, const Label &label, const llmdump_site &site) {
    plan_.item.reset();
    const bool ends_layer = is_layer_output(label);
    plan_.cache_layer = ends_layer && graph_.with_caches && caches_.wants(label.layer) ? label.layer : NO_LAYER;
    // The last of these is what the first layer gets, after any scaling or learned positions.
    const bool precedes_layers = graph_.stage == Stage::Inputs || (graph_.is_holding && is_embeddings_norm(label));
    plan_.as_embeddings = precedes_layers && ggml_is_matrix(&node) && node.ne[0] == graph_.width &&
                          node.ne[1] == graph_.tokens && node.type == GGML_TYPE_F32 &&
                          wants(site_at(LLMDUMP_KIND_INPUTS), EMBEDDINGS.data());

    const Name *fixed = ends_layer ? &OUTPUT : is_logits(node) ? &LOGITS : nullptr;
    if (fixed != nullptr || graph_.with_inner) {
        const Name &name = fixed != nullptr ? *fixed : label.name;
        const Name unique = graph_.with_inner ? numbered(site, name.data()) : name;
        // A batch that wants no logits has no rows after the last attention.
        if (!ggml_is_empty(&node) && wants(site, unique.data())) {
            plan_.item = item_for(node, site, unique);
        }
    }
}

Name Tap::numbered(const llmdump_site &site, const char *name) {
    // FNV-1a, since `std::hash` has too few bits on 32-bit phones.
    uint64_t hash = 0xcbf29ce484222325 ^ (site.position.chunk << 16 | site.kind << 8);
    Name result{};
    char *end = result.data();
    for (; *name != '\0'; ++name) {
        hash = (hash ^ static_cast<uint8_t>(*name)) * 0x100000001b3;
        *end++ = *name;
    }
    if (const uint32_t earlier = repeats_[hash]++; earlier > 0) {
        *end = '.';
        std::to_chars(end + 1, &result.back(), earlier);
    }
    return result;
}

bool Tap::wants(const llmdump_site &site, const char *name) const {
    return graph_.is_placed ? llmdump_wants(&site, name, LLMDUMP_NUL_TERMINATED) : timeline_.may_want(site, name);
}

Tap::Item Tap::item_for(const ggml_tensor &node, const llmdump_site &site, const Name &name) const {
    const bool has_output_rows = !with_output_rows_.empty() && with_output_rows_.back() == &node;
    const int64_t rows = has_output_rows ? static_cast<int64_t>(output_rows_.size()) : graph_.tokens;
    return {site, name, layout_of(node, rows), has_output_rows};
}

void Tap::hold_embeddings(const ggml_tensor &tensor) {
    embeddings_.item = item_for(tensor, site_at(LLMDUMP_KIND_INPUTS), EMBEDDINGS);
    copy_bytes(tensor, embeddings_.bytes);
    graph_.has_embeddings = true;
}

void Tap::release_held() {
    graph_.is_holding = false;
    timeline_.dump_tokens(tokens_);
    if (!timeline_.positions()) {
        dump_list(LLMDUMP_KIND_INPUTS, "input_positions", positions_.data(), graph_.tokens);
    }
    if (graph_.has_embeddings) {
        write(embeddings_.item, embeddings_.bytes.data());
    }
    for (size_t index = 0; index < graph_.held; ++index) {
        write(held_[index].item, held_[index].bytes.data());
    }
}

void Tap::write(const Item &item, const void *data) {
    std::optional<Span> positions = timeline_.positions();
    if (item.has_output_rows) {
        output_positions_.clear();
        for (const int32_t row : output_rows_) {
            output_positions_.push_back(positions_.at(static_cast<size_t>(row)));
        }
        positions = positions ? span_of(output_positions_) : std::nullopt;
        if (!positions && item.name == LOGITS) {
            dump_list(LLMDUMP_KIND_RESPONSE, "output_positions", output_positions_.data(),
                      static_cast<int64_t>(output_positions_.size()));
        }
    }
    const llmdump_tensor tensor = describe(item.layout, data, positions);
    llmdump_dump(&item.site, item.name.data(), LLMDUMP_NUL_TERMINATED, LLMDUMP_FORM_TENSOR, &tensor);
}

}  // namespace llmdump_llama
