// Follows a graph from its inputs through its layers to its head, and finds each layer's output.
//
// Most architectures call it `l_out`. In the others it is the tensor that the next layer, or the head, begins with. A
// node does not show who will read it, so there each node that may be the output is copied, and the last one is kept.

#pragma once

#include <vector>

#include "nodes.h"

namespace llmdump_llama {

class Layers {
public:
    enum class Stage { Inputs, Layers, Head };

    // `count` is 0 if unknown.
    explicit Layers(int count) : count_(count) {}

    void begin_graph();

    // Moves on to `node`. If that ends a layer whose unnamed output was the last candidate, it gives that layer.
    int enter(const ggml_tensor &node, const Label &label);

    // Whether `node`, which was just entered, may turn out to be its layer's output.
    bool is_candidate(const ggml_tensor &node, int64_t width) const;
    void note_candidate(const ggml_tensor &node) { candidate_ = &node; }

    // Whether each node must be entered, and not only those that `may_be_landmark`.
    bool needs_every_node() const { return stage_ == Stage::Layers && is_searching_; }

    // Whether the node that was just entered is known to be its layer's output.
    bool is_at_output() const { return is_between_layers_; }
    Stage stage() const { return stage_; }
    int layer() const { return layer_; }
    // In the head: whether every layer had an output.
    bool is_whole() const { return found_ > 0 && found_ >= (count_ > 0 ? count_ : layer_); }

private:
    enum class Output : char { Unknown, Named, Unnamed };

    int layer_of(const ggml_tensor &node, const Label &label) const;
    bool starts_head(const ggml_tensor &node, const Label &label) const;
    Output &output_of(int layer);
    void begin_layer(int layer);

    int count_;
    // What earlier graphs have shown of each layer.
    std::vector<Output> outputs_;

    Stage stage_ = Stage::Inputs;
    int layer_ = 0;
    int found_ = 0;
    bool is_between_layers_ = false;
    bool is_searching_ = false;
    const ggml_tensor *candidate_ = nullptr;
};

}  // namespace llmdump_llama
