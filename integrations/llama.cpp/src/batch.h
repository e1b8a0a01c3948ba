// The batch that the program gave llama.cpp. A graph shows its tokens and positions, but not whose they are.

#pragma once

#include "slots.h"

namespace llmdump_llama {

class Batch {
public:
    struct Row {
        int32_t token = UNKNOWN;
        int32_t position = UNKNOWN;
        int32_t slot = 0;
        bool wants_logits = false;

        // These are set once a graph has computed it.
        bool is_computed = false;
        // The step, if it is dumped, and how many of its rows come after this one.
        std::optional<llmdump_position> step{};
        int64_t later_rows = 0;
    };

    // Empties it, for the rows of the next batch.
    std::vector<Row> &begin();

    // Takes the row that a graph computes next, or gives null. What the graph does not show is `UNKNOWN`.
    Row *take(int32_t token, int32_t position, int32_t slot);

    // As llama.cpp counts: a negative index is from the end of the rows that want logits. Null if there is none.
    const Row *output(int32_t index) const;

private:
    std::vector<Row> rows_;
    size_t next_ = 0;
    size_t first_left_ = 0;
};

}  // namespace llmdump_llama
