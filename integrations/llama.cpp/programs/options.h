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
    int generate = 8;
    bool inner = false;
    bool verbose = false;
    bool help = false;
    llama_model_params model_params = llama_model_default_params();
    llama_context_params context_params = llama_context_default_params();
};

extern const char *const USAGE;

// Throws `std::invalid_argument`, with a message for the user.
Options parse_options(const std::vector<std::string> &arguments);
