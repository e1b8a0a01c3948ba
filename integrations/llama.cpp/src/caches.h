// Finds each layer's K and V caches in a graph, and dumps them whole, as they lie in memory.

#pragma once

#include "tensors.h"

namespace llmdump_llama {

class Caches {
public:
    void begin_graph();

    // Takes note of a node if it writes or reads a cache.
    void note(const ggml_tensor &node, int64_t tokens);

    bool is_any_found() const;
    bool wants(int layer, const Step &step) const;
    // Unless `is_exact`, it tells a recording which cells the graph wrote, so that the rest need not all be read.
    void dump(int layer, const Step &step, bool is_exact, std::vector<uint8_t> &scratch);

private:
    struct Layer {
        // The views that attention reads. The caches' own sizes show neither the heads nor a transposition.
        const ggml_tensor *keys = nullptr;
        const ggml_tensor *values = nullptr;
        // Where this graph's tokens went, counted through all the streams.
        std::vector<int64_t> cells;
        // The position after the last dump's.
        std::optional<int64_t> next_position;
    };

    Layer &at(int layer);

    std::vector<Layer> layers_;
};

}  // namespace llmdump_llama
