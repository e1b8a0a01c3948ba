#include "puzzles.h"

#include <llama.h>
#include <llmdump.h>

#include <array>
#include <string>

namespace llmdump_llama {
namespace {

struct Wording {
    const char *word;
    const char *meaning;
};

// In the order of `Puzzle`.
constexpr std::array<Wording, 6> WORDINGS{{
    {"start", "it does not begin with one lookup of the tokens, so its tokens or all of it are left out"},
    {"positions", "it shows no positions, so they are counted"},
    {"sequences", "it holds several sequences that cannot be told apart"},
    {"layers", "the outputs of some layers were not found"},
    {"caches", "its caches were not found"},
    {"logits", "its logits were not found"},
}};

}  // namespace

void Puzzles::report(Puzzle puzzle) {
    const auto index = static_cast<size_t>(puzzle);
    if ((seen_ >> index & 1) == 0) {
        seen_ |= 1U << index;
        std::string words;
        for (size_t each = 0; each < WORDINGS.size(); ++each) {
            words += (seen_ >> each & 1) == 0 ? "" : (words.empty() ? "" : ",") + std::string(WORDINGS[each].word);
        }
        llmdump_set_fact("runtime.not_understood", words.c_str());

        ggml_log_callback log = nullptr;
        void *user_data = nullptr;
        llama_log_get(&log, &user_data);
        const std::string message = std::string("llmdump: a graph of llama.cpp ") + ggml_commit() +
                                    " is not understood: " + WORDINGS[index].meaning + "\n";
        log(GGML_LOG_LEVEL_ERROR, message.c_str(), user_data);
    }
    // A dump of nothing is counted as a drop, so every reader shows the loss.
    const std::string name = std::string("the ") + WORDINGS[index].word + " of a graph that is not understood";
    llmdump_dump_tensor(LLMDUMP_KIND_INPUTS, name.c_str(), nullptr);
}

}  // namespace llmdump_llama
