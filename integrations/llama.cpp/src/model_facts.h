// What a run records about the runtime and its model.

#pragma once

#include <llama.h>

#include <string>

namespace llmdump_llama {

class ModelFacts {
public:
    // Either may be null, and the path empty.
    ModelFacts(const llama_model *model, const char *path);

    // `weight` leads to the model's file if no path was given.
    void record(const ggml_tensor &weight) const;

    // 0 if unknown.
    int layers() const { return layers_; }
    bool is_recurrent() const { return is_recurrent_; }
    // Encoders and diffusion models have none.
    bool has_cache() const { return has_cache_; }

private:
    std::string path_;
    std::string architecture_;
    int layers_ = 0;
    int heads_ = 0;
    int kv_heads_ = 0;
    int head_dim_ = 0;
    int window_ = 0;
    bool is_recurrent_ = false;
    bool has_cache_ = true;
};

}  // namespace llmdump_llama
