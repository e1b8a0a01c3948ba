// Follows a context's graphs node by node, and dumps those that the settings ask for.
//
// ggml's scheduler shows each node before computing it, computes up to the first that is asked for, and hands that one
// back. A graph shows its tokens' positions and cells only at the first nodes that use them, and the steps and
// sequences follow from those. So whatever comes before is copied and held until then.

#pragma once

#include <atomic>

#include "caches.h"
#include "graph_facts.h"
#include "layers.h"
#include "model_facts.h"
#include "puzzles.h"
#include "shared_cache.h"
#include "timeline.h"

struct llmdump_llama_tap;

namespace llmdump_llama {

class Tap {
public:
    Tap(const llama_model *model, const char *model_path);

    bool ask(const ggml_tensor &node);
    // The node that was last asked for has been computed.
    void take(const ggml_tensor &node);
    // By the program's own callback.
    void note_stop() { graph_.was_stopped = true; }
    // After running out of memory.
    void abandon_graph() noexcept;

    Timeline &timeline() { return timeline_; }

    std::atomic<bool> inner_requested;
    std::atomic<bool> exact_caches;
    std::atomic<bool> paused{false};

private:
    // A dump that is yet to be made.
    struct Item {
        llmdump_site site{};
        Name name{};
        Layout layout;
        // Whether it has only the rows that logits are wanted for.
        bool has_output_rows = false;
    };

    struct Copy {
        Item item;
        std::vector<uint8_t> bytes;
    };

    struct Graph {
        bool is_open = false;
        // The settings, as they were at its start.
        bool is_dumped = false;
        bool with_inner = false;
        bool with_caches = false;
        bool with_facts = false;

        int64_t width = 0;
        bool has_attention = false;
        bool has_scores = false;
        bool is_placed = false;
        bool is_holding = true;
        bool has_embeddings = false;
        bool is_checked = false;
        bool was_stopped = false;
        // Whether nothing but views has been shown since the scheduler last stopped for us.
        bool is_computed = false;
        size_t held = 0;
    };

    // What to do with the node that was last asked for.
    struct Plan {
        std::optional<Item> item;
        bool as_embeddings = false;
        bool as_candidate = false;
        int cache_layer = NO_LAYER;
    };

    void begin_graph(const ggml_tensor &lookup);
    void close_graph_without_logits();
    void watch_outside(const ggml_tensor &node);
    void find_positions(const ggml_tensor &node);
    void read_cells(const ggml_tensor &cells, const ggml_tensor &cache);
    void place();
    bool consider(const ggml_tensor &node);
    void check_layers();
    void follow_output_rows(const ggml_tensor &node);
    void plan(const ggml_tensor &node, const Label &label);
    Name numbered(const llmdump_site &site, const char *name);
    bool wants(const llmdump_site &site, const char *name) const;
    bool wants_caches(int layer) const;
    Item item_for(const ggml_tensor &node, const llmdump_site &site, const Name &name) const;
    Copy &hold();
    void hold_embeddings(const ggml_tensor &tensor);
    void release_held();
    void write_unnamed_output(int layer);
    void write_caches(int layer);
    void write(const Item &item, const void *data);
    void write_step(const Item &item, const void *data, const Step &step);

    ModelFacts model_;
    bool is_model_recorded_ = false;
    // Until one whole graph has been dumped.
    std::optional<GraphFacts> facts_;
    Timeline timeline_;
    SharedCache shared_cache_;
    Layers layers_;
    Puzzles puzzles_;
    Caches caches_;
    Graph graph_;
    Plan plan_;

    // These keep their memory from graph to graph, so a step like an earlier one allocates nothing.
    Rows rows_;
    std::vector<int32_t> output_rows_;
    std::vector<const ggml_tensor *> with_output_rows_;
    std::vector<int32_t> output_positions_;
    std::vector<int64_t> cells_;
    // Casts of masks that came early. Until they are computed only their inputs have values, and afterwards only they.
    std::vector<const ggml_tensor *> uncomputed_casts_;
    Copy embeddings_;
    // The last tensor that may be its layer's output. It has no bytes if that is not wanted.
    Copy candidate_;
    std::vector<Copy> held_;
    std::vector<uint8_t> scratch_;
    // For each chunk, a hash of each name that has come up in this graph, and of its kind.
    std::vector<std::vector<uint64_t>> names_;
};

Tap &tap_of(llmdump_llama_tap &attached);

}  // namespace llmdump_llama
