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
    void dump(int layer, const Step &step, std::vector<uint8_t> &scratch) const;

private:
    struct Layer {
        // The views that attention reads. The caches' own sizes show neither the heads nor a transposition.
        const ggml_tensor *keys = nullptr;
        const ggml_tensor *values = nullptr;
        // Where this graph's tokens went, counted through all the streams.
        std::vector<int64_t> cells;
    };

    Layer &at(int layer);

    std::vector<Layer> layers_;
};

}  // namespace llmdump_llama
