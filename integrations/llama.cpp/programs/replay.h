// The tokens and steps of a stored run, for `--replay`.

#pragma once

#include <llama.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

struct Script {
    struct Shift {
        llama_pos first, end, delta;
    };

    struct Step {
        llama_pos position = 0;
        std::vector<llama_token> tokens;
        // How many of its last tokens want logits.
        size_t outputs = 1;
        // To make before it.
        std::vector<Shift> shifts{};
    };

    std::vector<Step> steps;
    // The prompt's texts, by name.
    std::map<std::string, std::string> texts;
};

// A tree is read as it is, and any other run through `llmdump export`. Throws with a message for the user.
Script read_script(const std::string &run, std::optional<int> sequence);
