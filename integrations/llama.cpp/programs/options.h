// The command line of llmdump-llama.

#pragma once

#include <llama.h>

#include <optional>
#include <string>
#include <vector>

struct Options {
    std::string model;
    std::string prompt = "The capital of France is";
    // In place of the prompt's text.
    std::optional<std::vector<llama_token>> tokens;
    // In place of the tokens that the model would choose.
    std::optional<std::vector<llama_token>> follow;
    // In place of both.
    std::optional<std::string> replay;
    std::optional<int> sequence;
    bool chat = false;
    std::optional<std::string> chat_template;
    std::optional<std::string> system;
    std::vector<llama_model_kv_override> overrides;
    bool has_batch = false;
    int generate = 8;
    bool inner = false;
    bool verbose = false;
    bool help = false;
    llama_model_params model_params = llama_model_default_params();
    llama_context_params context_params = llama_context_default_params();
};

extern const char *const USAGE;

// These throw `std::invalid_argument`, with a message for the user.

// Also as a dump or Python writes them: `{1, 2}` or `[1, 2]`. `source` is the option or the file that they are from.
std::vector<int32_t> parse_list(const std::string &source, std::string text, int least = 0);
Options parse_options(const std::vector<std::string> &arguments);
