// Tells sequences apart in a cache that they share, where the program does not say whose each token is. The attention's
// mask shows which cells a token sees, and the newest of those is the token before it.

#pragma once

#include "slots.h"

namespace llmdump_llama {

struct Mask {
    const ggml_tensor &values;
    // The cell of each column, for each group of rows. Null if the columns are the cells.
    const ggml_tensor *cells;
};

class SharedCache {
public:
    // Whether the cache holds one sequence, each position in the cell of that number. No mask is needed then.
    bool take_if_alone(const std::vector<int64_t> &cells, const std::vector<int32_t> &positions);

    // Gives each row of a graph a slot, and empties one for each sequence that begins or forks. `cells` are the rows'.
    void assign(const Mask &mask, const std::vector<int64_t> &cells, Slots &slots, std::vector<int32_t> &found);

private:
    struct Cell {
        int32_t slot = UNKNOWN;
        // Counts the tokens of all graphs from 1.
        uint64_t written = 0;
    };

    // The newest cell that `row` sees, or an unwritten one.
    Cell newest_seen(const Mask &mask, size_t row);
    bool sees(const Mask &mask, size_t row, int64_t cell);
    int32_t slot_after(Cell before, uint64_t graph_start, Slots &slots);

    std::vector<Cell> cells_;
    uint64_t written_ = 0;
    bool is_alone_ = true;
    std::vector<int32_t> columns_;
    std::vector<uint8_t> scratch_;
};

}  // namespace llmdump_llama
