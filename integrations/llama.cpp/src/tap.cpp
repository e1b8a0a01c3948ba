#include "tap.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <numeric>
#include <string_view>
#include <utility>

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
    : inner_requested(is_switched_on("LLMDUMP_LLAMA_INNER")),
      exact_caches(is_switched_on("LLMDUMP_LLAMA_EXACT_CACHES")),
      model_(model, model_path),
      layers_(model_.layers()) {}

bool Tap::ask(const ggml_tensor &node) {
    if (starts_graph(node)) {
        begin_graph(node);
    }
    if (!graph_.is_open) {
        watch_outside(node);
        return false;
    }
    if (!graph_.is_placed) {
        find_positions(node);
    }
    const bool is_wanted = graph_.is_dumped && !is_skipped(node) && consider(node);
    if (is_logits(node)) {
        graph_.is_open = false;
        if (graph_.is_dumped && graph_.with_facts) {
            facts_->record();
            facts_.reset();
        }
    }
    graph_.is_computed = graph_.is_computed && is_view(node);
    // A stop costs more than a dump, and a view of what has been computed needs none.
    if (is_wanted && graph_.is_computed) {
        take(node);
        return false;
    }
    return is_wanted;
}

void Tap::watch_outside(const ggml_tensor &node) {
    // The only other graph with a rotation is the one that moves cached keys to new positions.
    if (node.op == GGML_OP_ROPE) {
        timeline_.note_shift_graph();
    } else if (node.op == GGML_OP_MUL_MAT && layer_of_weights(node) == 0) {
        // A model is being computed, and we missed its start. The rest of the graph is passed over.
        graph_ = {};
        graph_.is_open = graph_.is_placed = true;
        timeline_.note_unseen_graph();
        if (!paused && timeline_.claim() != Timeline::Turn::Others) {
            timeline_.begin_graph();
            if (llmdump_may_dump(LLMDUMP_KIND_INPUTS)) {
                model_.record(*node.src[0]);
                puzzles_.report(Puzzle::Start);
            }
        }
    }
}

void Tap::close_graph_without_logits() {
    if (layers_.stage() == Layers::Stage::Inputs) {
        puzzles_.report(Puzzle::Start);
    } else if (!graph_.is_checked || graph_.has_scores) {
        puzzles_.report(Puzzle::Logits);
    }
    facts_.reset();
}

void Tap::begin_graph(const ggml_tensor &lookup) {
    if (graph_.is_open && graph_.is_dumped && !graph_.was_stopped) {
        close_graph_without_logits();
    }
    graph_ = {};
    graph_.is_open = true;
    const Timeline::Turn turn = paused ? Timeline::Turn::Others : timeline_.claim();
    if (turn == Timeline::Turn::Others) {
        timeline_.note_unseen_graph();
        if (!paused && LLMDUMP_ENABLED(LLMDUMP_KIND_INPUTS)) {
            llmdump_set_fact("runtime.other_contexts", "not dumped");
        }
        graph_.is_placed = true;
        return;
    }
    timeline_.begin_graph();
    graph_.is_dumped = llmdump_may_dump(LLMDUMP_KIND_INPUTS);
    graph_.with_caches = llmdump_may_dump(LLMDUMP_KIND_CACHE);
    graph_.with_inner = inner_requested;
    graph_.width = lookup.ne[0];
    rows_.count = lookup.ne[1];
    rows_.positions.clear();
    rows_.slots.clear();
    cells_.clear();
    uncomputed_casts_.clear();
    read_input(*lookup.src[1], is_skipped(lookup) ? 0 : rows_.count, rows_.tokens);

    is_model_recorded_ = is_model_recorded_ && turn == Timeline::Turn::Kept;
    if (graph_.is_dumped) {
        if (!std::exchange(is_model_recorded_, true)) {
            model_.record(*lookup.src[0]);
            facts_.emplace();
        }
        graph_.with_facts = facts_.has_value();
        layers_.begin_graph();
        caches_.begin_graph();
        with_output_rows_.clear();
    }
    if (graph_.is_dumped && graph_.with_inner) {
        for (auto &names : names_) {
            names.clear();
        }
    }
    if (model_.is_recurrent()) {
        place();
    }
}

void Tap::find_positions(const ggml_tensor &node) {
    const ggml_tensor *mask = mask_input(node);
    graph_.has_attention = graph_.has_attention || mask != nullptr;
    // A backend that reorders the graph, as Vulkan does, may cast the mask before it shows positions or cells.
    if (mask != nullptr && node.op == GGML_OP_CPY && cells_.empty()) {
        uncomputed_casts_.push_back(&node);
        return;
    }
    if (std::count(uncomputed_casts_.begin(), uncomputed_casts_.end(), mask) > 0) {
        mask = mask->src[0];
    }
    if (const ggml_tensor *positions = positions_input(node, rows_.count)) {
        read_input(*positions, rows_.count, rows_.positions);
    } else if (const ggml_tensor *cells = cells_input(node, rows_.count)) {
        read_cells(*cells, *node.view_src);
        if (timeline_.is_told() || !rows_.slots.empty() || shared_cache_.take_if_alone(cells_, rows_.positions)) {
            place();
        }
    } else if (mask != nullptr || ((node.flags & GGML_TENSOR_FLAG_OUTPUT) != 0 && is_in_head(label_of(node)))) {
        if (mask != nullptr && !cells_.empty()) {
            shared_cache_.assign({*mask, cells_of_columns(node)}, cells_, timeline_.slots(), rows_.slots);
        }
        if (rows_.positions.empty() && !timeline_.is_told() && !model_.has_cache()) {
            rows_.positions.resize(static_cast<size_t>(rows_.count));
            std::iota(rows_.positions.begin(), rows_.positions.end(), 0);
        } else if (rows_.positions.empty() && !timeline_.is_told() && graph_.is_dumped) {
            puzzles_.report(Puzzle::Positions);
        }
        place();
    }
}

void Tap::read_cells(const ggml_tensor &cells, const ggml_tensor &cache) {
    graph_.has_attention = true;
    read_input(cells, rows_.count, cells_);
    // With ALiBi or no positional encoding, the cells are all that the graph shows.
    const bool has_positions = !rows_.positions.empty() || timeline_.is_told();
    for (const int64_t cell : cells_) {
        if (!has_positions) {
            rows_.positions.push_back(static_cast<int32_t>(cell % cache.ne[1]));
        }
        if (cache.ne[2] > 1) {
            rows_.slots.push_back(static_cast<int32_t>(cell / cache.ne[1]));
        }
    }
}

void Tap::place() {
    graph_.is_placed = true;
    if (!timeline_.place(rows_, graph_.is_dumped) && graph_.is_dumped) {
        puzzles_.report(Puzzle::Sequences);
    }
    graph_.is_dumped = !timeline_.steps().empty();
}

bool Tap::consider(const ggml_tensor &node) {
    if (graph_.with_caches) {
        caches_.note(node, rows_.count);
    }
    if (graph_.with_facts) {
        facts_->note(node);
    }
    // Most nodes go no further.
    const bool may_matter = graph_.with_inner || graph_.is_holding || !with_output_rows_.empty() ||
                            layers_.needs_every_node() || may_be_landmark(node);
    if (!may_matter || views_storage(node)) {
        return false;
    }
    const Layers::Stage stage = layers_.stage();
    if (rows_.tokens.empty() && stage == Layers::Stage::Inputs) {
        if (const ggml_tensor *given = given_embeddings(node)) {
            hold_embeddings(*given);
        }
    }
    const Label label = label_of(node);
    const int ended = layers_.enter(node, label);
    if (graph_.is_holding && graph_.is_placed && layers_.stage() != Layers::Stage::Inputs) {
        release_held();
    }
    if (ended != NO_LAYER) {
        write_unnamed_output(ended);
    }
    follow_output_rows(node);
    plan(node, label);
    graph_.has_scores = graph_.has_scores || (graph_.is_checked && scores_vocabulary(node));
    if (!graph_.is_checked && (layers_.stage() == Layers::Stage::Head || is_result(label))) {
        check_layers();
    }
    return plan_.item || plan_.as_embeddings || plan_.as_candidate || plan_.cache_layer != NO_LAYER;
}

void Tap::check_layers() {
    graph_.is_checked = true;
    if (!layers_.is_whole()) {
        puzzles_.report(Puzzle::Layers);
    }
    if (graph_.with_caches && graph_.has_attention && model_.has_cache() && !caches_.is_any_found()) {
        puzzles_.report(Puzzle::Caches);
    }
    if (graph_.with_facts) {
        facts_->record();
    }
}

// By what a node reads, not by where it stands: one branch may be cut down while the other is still being computed.
void Tap::follow_output_rows(const ggml_tensor &node) {
    const auto is_read = [&](const ggml_tensor *earlier) { return reads(node, *earlier); };
    if (std::any_of(with_output_rows_.rbegin(), with_output_rows_.rend(), is_read)) {
        with_output_rows_.push_back(&node);
    } else if (const ggml_tensor *rows = output_rows_input(node, rows_.count)) {
        read_input(*rows, rows->ne[0], output_rows_);
        with_output_rows_.push_back(&node);
    }
}

void Tap::plan(const ggml_tensor &node, const Label &label) {
    const Layers::Stage stage = layers_.stage();
    const llmdump_site site =
        stage == Layers::Stage::Layers
            ? site_at(LLMDUMP_KIND_CHUNK_OUTPUT, layers_.layer())
            : site_at(stage == Layers::Stage::Inputs ? LLMDUMP_KIND_INPUTS : LLMDUMP_KIND_RESPONSE);
    plan_ = {};
    const bool ends_layer = layers_.is_at_output();
    if (ends_layer && wants_caches(layers_.layer())) {
        plan_.cache_layer = layers_.layer();
    }
    // The last of these is what the first layer gets, after any scaling or learned positions.
    const bool precedes_layers = stage == Layers::Stage::Inputs || (graph_.is_holding && is_embeddings_norm(label));
    plan_.as_embeddings = precedes_layers && ggml_is_matrix(&node) && node.ne[0] == graph_.width &&
                          node.ne[1] == rows_.count && node.type == GGML_TYPE_F32 &&
                          wants(site_at(LLMDUMP_KIND_INPUTS), EMBEDDINGS.data());
    if (layers_.is_candidate(node, graph_.width)) {
        layers_.note_candidate(node);
        candidate_.bytes.clear();
        candidate_.item = item_for(node, site, OUTPUT);
        plan_.as_candidate = wants(site, OUTPUT.data()) || wants_caches(layers_.layer());
    }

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

void Tap::take(const ggml_tensor &node) {
    graph_.is_computed = true;
    uncomputed_casts_.clear();
    if (plan_.as_embeddings) {
        hold_embeddings(node);
    }
    if (plan_.as_candidate) {
        copy_bytes(node, candidate_.bytes);
    }
    if (plan_.cache_layer != NO_LAYER) {
        write_caches(plan_.cache_layer);
    }
    if (plan_.item && graph_.is_holding) {
        Copy &copy = hold();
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

Name Tap::numbered(const llmdump_site &site, const char *name) {
    // FNV-1a, since `std::hash` has too few bits on 32-bit phones.
    uint64_t hash = 0xcbf29ce484222325 ^ site.kind << 8;
    Name result{};
    char *end = result.data();
    for (; *name != '\0'; ++name) {
        hash = (hash ^ static_cast<uint8_t>(*name)) * 0x100000001b3;
        *end++ = *name;
    }
    const auto chunk = static_cast<size_t>(site.position.chunk);
    names_.resize(std::max(names_.size(), chunk + 1));
    const auto earlier = std::count(names_[chunk].begin(), names_[chunk].end(), hash);
    names_[chunk].push_back(hash);
    if (earlier > 0) {
        *end = '.';
        std::to_chars(end + 1, &result.back(), earlier);
    }
    return result;
}

bool Tap::wants(const llmdump_site &site, const char *name) const {
    if (!graph_.is_placed) {
        return timeline_.may_want(site, name);
    }
    return std::any_of(timeline_.steps().begin(), timeline_.steps().end(), [&](const Step &step) {
        const llmdump_site placed = in_step(site, step.at);
        return llmdump_wants(&placed, name, LLMDUMP_NUL_TERMINATED);
    });
}

bool Tap::wants_caches(int layer) const {
    return graph_.with_caches && graph_.is_placed &&
           std::any_of(timeline_.steps().begin(), timeline_.steps().end(),
                       [&](const Step &step) { return caches_.wants(layer, step); });
}

Tap::Item Tap::item_for(const ggml_tensor &node, const llmdump_site &site, const Name &name) const {
    const bool has_output_rows = !with_output_rows_.empty() && with_output_rows_.back() == &node;
    const int64_t rows = has_output_rows ? static_cast<int64_t>(output_rows_.size()) : rows_.count;
    return {site, name, layout_of(node, rows), has_output_rows};
}

Tap::Copy &Tap::hold() {
    held_.resize(std::max(held_.size(), graph_.held + 1));
    return held_[graph_.held++];
}

void Tap::hold_embeddings(const ggml_tensor &tensor) {
    embeddings_.item = item_for(tensor, site_at(LLMDUMP_KIND_INPUTS), EMBEDDINGS);
    copy_bytes(tensor, embeddings_.bytes);
    graph_.has_embeddings = true;
}

void Tap::release_held() {
    graph_.is_holding = false;
    if (graph_.has_embeddings) {
        write(embeddings_.item, embeddings_.bytes.data());
    }
    for (size_t index = 0; index < graph_.held; ++index) {
        write(held_[index].item, held_[index].bytes.data());
    }
}

void Tap::write_unnamed_output(int layer) {
    if (wants_caches(layer)) {
        write_caches(layer);
    }
    if (!candidate_.bytes.empty() && graph_.is_holding) {
        std::swap(hold(), candidate_);
    } else if (!candidate_.bytes.empty()) {
        write(candidate_.item, candidate_.bytes.data());
    }
}

void Tap::write_caches(int layer) {
    for (const Step &step : timeline_.steps()) {
        caches_.dump(layer, step, exact_caches, scratch_);
    }
}

void Tap::write(const Item &item, const void *data) {
    for (const Step &step : timeline_.steps()) {
        write_step(item, data, step);
    }
}

void Tap::write_step(const Item &item, const void *data, const Step &step) {
    const llmdump_site site = in_step(item.site, step.at);
    Span rows = step.rows;
    std::optional<Span> positions = step.positions;
    if (item.has_output_rows) {
        const auto first = std::lower_bound(output_rows_.begin(), output_rows_.end(), step.rows.first);
        const auto end = std::lower_bound(first, output_rows_.end(), step.rows.end());
        rows = {first - output_rows_.begin(), end - first};
        output_positions_.clear();
        std::transform(first, end, std::back_inserter(output_positions_),
                       [&](int32_t row) { return rows_.positions.at(static_cast<size_t>(row)); });
        positions = positions ? span_of(output_positions_, {0, rows.count}) : std::nullopt;
        if (!positions && item.name == LOGITS && rows.count > 0) {
            dump_list(site, "output_positions", output_positions_.data(), rows.count);
        }
    }
    Layout layout = item.layout;
    // A tensor with no token axis goes to each sequence whole.
    if (layout.token_axis && step.rows.count < rows_.count && data != nullptr) {
        data = static_cast<const uint8_t *>(data) + select_rows(layout, rows);
    }
    if (rows.count > 0) {
        const llmdump_tensor tensor = describe(layout, data, positions);
        llmdump_dump(&site, item.name.data(), LLMDUMP_NUL_TERMINATED, LLMDUMP_FORM_TENSOR, &tensor);
    }
}

}  // namespace llmdump_llama
