#include "graph_facts.h"

#include <llmdump.h>

#include <algorithm>
#include <cstring>
#include <locale>
#include <sstream>

#include "nodes.h"

namespace llmdump_llama {
namespace {

// All facts share 1,024 bytes, the program's own too.
constexpr size_t MOST_VALUES = 3;
constexpr size_t MOST_BYTES_OF_TYPES = 300;

float parameter(const ggml_tensor &node, size_t index) {
    float value = 0;
    std::memcpy(&value, &node.op_params[index], sizeof value);
    return value;
}

// ` 0-3,7`, and nothing for a matrix outside the layers.
std::string ranges_of(const std::set<int> &layers) {
    std::string text;
    for (const int layer : layers) {
        if (layer != NO_LAYER && (layer == 0 || layers.count(layer - 1) == 0)) {
            text += (text.empty() ? " " : ",") + std::to_string(layer);
        } else if (layer != NO_LAYER && layers.count(layer + 1) == 0) {
            text += "-" + std::to_string(layer);
        }
    }
    return text;
}

}  // namespace

void GraphFacts::note(const ggml_tensor &node) {
    switch (node.op) {
        case GGML_OP_ROPE:
            add("settings.rope_dimensions", std::to_string(node.op_params[1]));
            add("settings.rope_base", parameter(node, 5));
            add("settings.rope_scale", parameter(node, 6));
            break;
        case GGML_OP_NORM:
        case GGML_OP_RMS_NORM:
            add("settings.norm_epsilon", parameter(node, 0));
            break;
        case GGML_OP_MUL_MAT_ID:
            add("settings.experts_used", std::to_string(node.ne[1]));
            note_weight(*node.src[0]);
            break;
        case GGML_OP_MUL_MAT:
        case GGML_OP_GET_ROWS:
            note_weight(*node.src[0]);
            break;
        default:
            break;
    }
    if (attention_mask(node) != nullptr) {
        add("settings.attention_scale", parameter(node, 0));
        add("settings.flash_attention", node.op == GGML_OP_FLASH_ATTN_EXT ? "on" : "off");
    }
    for (const char kind : {'k', 'v'}) {
        const std::string cache = std::string("cache.") + kind;
        if (cache_layer(node, kind) != NO_LAYER) {
            add((cache + ".type").c_str(), ggml_type_name(node.view_src->type));
        } else if (rotates_for_cache(node, kind)) {
            add((cache + ".rotated").c_str(), "true");
        }
    }
}

void GraphFacts::add(const char *key, const std::string &value) {
    auto &values = settings_[key];
    if (std::find(values.begin(), values.end(), value) == values.end()) {
        values.push_back(value);
    }
}

void GraphFacts::add(const char *key, float value) {
    // The program's locale may write a decimal comma.
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text.precision(7);
    text << value;
    add(key, text.str());
}

void GraphFacts::note_weight(const ggml_tensor &weight) {
    if (const std::optional<WeightName> name = weight_name(weight); name && name->is_matrix) {
        weights_[weight.type][std::string(name->kind)].insert(name->layer);
    }
}

// The commonest type, and then the exceptions: `q4_0; token_embd q8_0; ffn_down q4_1 0-2,7`.
std::string GraphFacts::weight_types() const {
    const auto count = [](const auto &type) {
        size_t matrices = 0;
        for (const auto &[kind, layers] : type.second) {
            matrices += layers.size();
        }
        return matrices;
    };
    const auto usual = std::max_element(weights_.begin(), weights_.end(),
                                        [&](const auto &one, const auto &other) { return count(one) < count(other); });
    std::string text = ggml_type_name(usual->first);
    for (const auto &[type, kinds] : weights_) {
        for (const auto &[kind, layers] : kinds) {
            const std::string entry = "; " + kind + " " + ggml_type_name(type) + ranges_of(layers);
            if (type != usual->first && text.size() + entry.size() > MOST_BYTES_OF_TYPES) {
                return text + "; ...";
            }
            text += type != usual->first ? entry : "";
        }
    }
    return text;
}

void GraphFacts::record() const {
    for (const auto &[key, values] : settings_) {
        std::string text;
        for (size_t index = 0; index < std::min(values.size(), MOST_VALUES); ++index) {
            text += (index > 0 ? "," : "") + values[index];
        }
        llmdump_set_fact(key.c_str(), (text + (values.size() > MOST_VALUES ? ",..." : "")).c_str());
    }
    if (!weights_.empty()) {
        llmdump_set_fact("weights.types", weight_types().c_str());
    }
}

}  // namespace llmdump_llama
