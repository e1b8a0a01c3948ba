// Follows a context's graphs node by node, and dumps those that the settings ask for.
//
// ggml's scheduler shows each node before computing it, computes up to the first that is asked for, and hands that one
// back. A graph shows its tokens' positions only at the first node that uses them, and the step and the sequence follow
// from those. So whatever comes before is copied and held until then.

#pragma once

#include <atomic>
#include <unordered_map>

#include "caches.h"
#include "model_facts.h"
#include "nodes.h"
#include "timeline.h"

namespace llmdump_llama {

class Tap {
public:
    Tap(const llama_model *model, const char *model_path);

    bool ask(const ggml_tensor &node);
    // The node that was last asked for has been computed.
    void take(const ggml_tensor &node);
    // After running out of memory.
    void abandon_graph() noexcept;

    std::atomic<bool> inner_requested;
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

    enum class Stage { Outside, Inputs, Layers, Head };

    struct Graph {
        Stage stage = Stage::Outside;
        // The settings, as they were at its start.
        bool is_dumped = false;
        bool with_inner = false;
        bool with_caches = false;

        int64_t tokens = 0;
        int64_t width = 0;
        int layer = 0;
        bool is_between_layers = false;
        bool is_placed = false;
        bool is_holding = true;
        bool has_embeddings = false;
        size_t held = 0;
    };

    // What to do with the node that was last asked for.
    struct Plan {
        std::optional<Item> item;
        bool as_embeddings = false;
        int cache_layer = NO_LAYER;
    };

    void begin_graph(const ggml_tensor &lookup);
    bool consider(const ggml_tensor &node);
    void find_positions(const ggml_tensor &node);
    void place(std::optional<Span> positions);
    void place_by_counting();
    void follow_output_rows(const ggml_tensor &node);
    llmdump_site enter(const Label &label);
    void plan(const ggml_tensor &node, const Label &label, const llmdump_site &site);
    Name numbered(const llmdump_site &site, const char *name);
    bool wants(const llmdump_site &site, const char *name) const;
    Item item_for(const ggml_tensor &node, const llmdump_site &site, const Name &name) const;
    void hold_embeddings(const ggml_tensor &tensor);
    void release_held();
    void write(const Item &item, const void *data);

    ModelFacts model_;
    bool is_model_recorded_ = false;
    Timeline timeline_;
    Caches caches_;
    Graph graph_;
    Plan plan_;

    // These keep their memory from graph to graph, so a step like an earlier one allocates nothing.
    std::vector<int32_t> tokens_;
    std::vector<int32_t> positions_;
    std::vector<int32_t> output_rows_;
    std::vector<const ggml_tensor *> with_output_rows_;
    std::vector<int32_t> output_positions_;
    std::vector<int64_t> cells_;
    Copy embeddings_;
    std::vector<Copy> held_;
    std::vector<uint8_t> scratch_;
    // How often each name has come up in this graph, by a hash of it and its site.
    std::unordered_map<uint64_t, uint32_t> repeats_;
};

}  // namespace llmdump_llama
