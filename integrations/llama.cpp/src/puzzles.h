// Says so when a graph is not what `nodes.h` expects, as it may be in another version of llama.cpp.

#pragma once

#include <cstdint>

namespace llmdump_llama {

enum class Puzzle : uint8_t { Start, Positions, Sequences, Layers, Caches, Logits };

class Puzzles {
public:
    // Counts a drop each time. The first time, it also logs, and adds to the fact `runtime.not_understood`.
    void report(Puzzle puzzle);

private:
    unsigned seen_ = 0;
};

}  // namespace llmdump_llama
