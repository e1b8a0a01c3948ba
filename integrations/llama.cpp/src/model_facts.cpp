#include "model_facts.h"

#include <llmdump.h>

#include <array>
#include <charconv>
#include <cstdint>
#include <fstream>

namespace llmdump_llama {
namespace {

std::string metadata(const llama_model *model, const std::string &key) {
    std::array<char, 128> value{};
    return llama_model_meta_val_str(model, key.c_str(), value.data(), value.size()) < 0 ? "" : value.data();
}

int number(const llama_model *model, const std::string &key, int otherwise) {
    const std::string stated = metadata(model, key);
    std::from_chars(stated.data(), stated.data() + stated.size(), otherwise);
    return otherwise;
}

// llama.cpp does not keep a model's path, but it maps the file. Empty with `use_mmap` off, and without /proc.
std::string file_mapped_at(const void *pointer) {
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        uintptr_t start = 0;
        uintptr_t end = 0;
        const char *line_end = line.data() + line.size();
        const char *dash = std::from_chars(line.data(), line_end, start, 16).ptr;
        if (dash != line_end && std::from_chars(dash + 1, line_end, end, 16).ec == std::errc() && start <= address &&
            address < end) {
            const size_t path = line.find(" /");
            // A driver's memory is mapped from its device.
            return path == std::string::npos || line.compare(path, 6, " /dev/") == 0 ? "" : line.substr(path + 1);
        }
    }
    return "";
}

}  // namespace

ModelFacts::ModelFacts(const llama_model *model, const char *path) : path_(path != nullptr ? path : "") {
    if (model == nullptr) {
        return;
    }
    layers_ = llama_model_n_layer(model);
    is_recurrent_ = llama_model_is_recurrent(model);
    window_ = llama_model_n_swa(model);
    // These two describe layer 0, and abort if there is none.
    if (layers_ > 0) {
        heads_ = llama_model_n_head(model);
        kv_heads_ = llama_model_n_head_kv(model);
    }
    head_dim_ = heads_ > 0 ? llama_model_n_embd(model) / heads_ : 0;
    architecture_ = metadata(model, "general.architecture");
    // Layers that only draft tokens are not in the graph.
    if (const int drafting = number(model, architecture_ + ".nextn_predict_layers", 0); drafting > 0) {
        layers_ = number(model, architecture_ + ".block_count", layers_) - drafting;
    }
    has_cache_ = llama_model_has_decoder(model) && !llama_model_is_diffusion(model) &&
                 metadata(model, architecture_ + ".attention.causal") != "false";
    head_dim_ = number(model, architecture_ + ".attention.key_length", head_dim_);
}

void ModelFacts::record(const ggml_tensor &weight) const {
    llmdump_set_fact("runtime", "llama.cpp");
    llmdump_set_fact("runtime.commit", ggml_commit());
    if (!architecture_.empty()) {
        llmdump_set_fact("model.architecture", architecture_.c_str());
    }
    for (const auto &[key, value] : {std::pair{"model.layers", layers_}, std::pair{"model.heads", heads_},
                                      std::pair{"model.kv_heads", kv_heads_}, std::pair{"model.head_dim", head_dim_},
                                      std::pair{"settings.window", window_}}) {
        if (value > 0) {
            llmdump_set_fact(key, std::to_string(value).c_str());
        }
    }
    const std::string path = path_.empty() ? file_mapped_at(weight.data) : path_;
    if (!path.empty()) {
        llmdump_set_model(path.c_str());
    }
}

}  // namespace llmdump_llama
