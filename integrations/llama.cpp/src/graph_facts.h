// The settings and types that a graph really computes with, which options may have changed from the file's.

#pragma once

#include <ggml.h>

#include <map>
#include <set>
#include <string>
#include <vector>

namespace llmdump_llama {

class GraphFacts {
public:
    void note(const ggml_tensor &node);
    void record() const;

private:
    void add(const char *key, const std::string &value);
    void add(const char *key, float value);
    void note_weight(const ggml_tensor &weight);
    std::string weight_types() const;

    // Each setting's distinct values, in the order of the layers.
    std::map<std::string, std::vector<std::string>> settings_;
    // For each type and kind of matrix, the layers.
    std::map<ggml_type, std::map<std::string, std::set<int>>> weights_;
};

}  // namespace llmdump_llama
