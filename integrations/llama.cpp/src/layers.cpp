#include "layers.h"

#include <algorithm>

namespace llmdump_llama {

void Layers::begin_graph() {
    stage_ = Stage::Inputs;
    layer_ = found_ = 0;
    is_between_layers_ = is_searching_ = false;
}

Layers::Output &Layers::output_of(int layer) {
    const auto index = static_cast<size_t>(layer);
    outputs_.resize(std::max(outputs_.size(), index + 1));
    return outputs_[index];
}

// Where the first layer names its output, the others almost always do. The last one's may have been named again.
void Layers::begin_layer(int layer) {
    const bool is_doubtful = layer == 0 || layer == count_ - 1 || output_of(layer - 1) != Output::Named;
    const Output known = output_of(layer);
    is_searching_ = known == Output::Unnamed || (known == Output::Unknown && is_doubtful);
    stage_ = Stage::Layers;
    layer_ = layer;
    candidate_ = nullptr;
}

// A layer's first nodes may have no name, but its weights always do.
int Layers::layer_of(const ggml_tensor &node, const Label &label) const {
    return label.layer == NO_LAYER && is_searching_ ? layer_of_weights(node) : label.layer;
}

bool Layers::starts_head(const ggml_tensor &node, const Label &label) const {
    if (stage_ != Stage::Layers) {
        return false;
    }
    const bool is_last = count_ == 0 || layer_ == count_ - 1;
    return is_result(label) || (is_in_head(label) && (is_between_layers_ || is_last)) || is_logits(node) ||
           (is_between_layers_ && layer_ + 1 == count_);
}

int Layers::enter(const ggml_tensor &node, const Label &label) {
    const int layer = layer_of(node, label);
    const bool is_head = layer == NO_LAYER && starts_head(node, label);
    const bool is_next = layer == NO_LAYER ? is_between_layers_ : stage_ != Stage::Layers || layer > layer_;
    int ended = NO_LAYER;
    if ((is_head || is_next) && stage_ == Stage::Layers && !is_between_layers_) {
        output_of(layer_) = Output::Unnamed;
        if (candidate_ != nullptr && begins_with(node, *candidate_)) {
            ended = layer_;
            ++found_;
        }
    }
    if (is_head) {
        stage_ = Stage::Head;
        ++layer_;
    } else if (is_next || (layer != NO_LAYER && layer != layer_)) {
        begin_layer(layer == NO_LAYER ? layer_ + 1 : layer);
    }
    // An encoder's last layer may end in the result itself.
    is_between_layers_ = is_layer_output(label) || (is_result(label) && layer != NO_LAYER && may_end_layer(node));
    if (is_between_layers_) {
        output_of(layer_) = is_result(label) ? Output::Unnamed : Output::Named;
        ++found_;
    }
    return ended;
}

bool Layers::is_candidate(const ggml_tensor &node, int64_t width) const {
    return needs_every_node() && !is_between_layers_ && may_end_layer(node) && node.ne[0] == width;
}

}  // namespace llmdump_llama
