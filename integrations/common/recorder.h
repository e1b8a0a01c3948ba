// Turns the calls of an exported decoder into llmdump's steps and sequences, and dumps what its taps hold.

#pragma once

#include <llmdump.h>

#include <cstdint>
#include <string>
#include <vector>

namespace llmdump_taps {

// One row for each token, in f32, f16 or bf16.
struct Rows {
    llmdump_dtype dtype;
    const void *data;
    int64_t count;
    int64_t width;
};

// The keys or the values of a layer, as [heads, cells, head_dim].
struct Cache {
    llmdump_dtype dtype;
    const void *data;
    int64_t heads;
    int64_t cells;
    int64_t head_dim;
};

// One call of the model.
class Step {
public:
    Step() = default;
    Step(llmdump_position where, int64_t first, int64_t count) : where_(where), first_(first), count_(count) {}

    // Until it is true, no tensor needs to be looked at.
    bool is_wanted() const;

    // State 0 is the first layer's input, and state N + 1 the output of layer N. Rows past the tokens are padding.
    void dump_state(int64_t index, Rows rows) const;
    // The rows are those of the last tokens.
    void dump_logits(Rows rows) const;
    void dump_cache(int64_t layer, const char *name, const Cache &cache) const;

private:
    void dump_rows(llmdump_kind kind, int64_t chunk, const char *name, Rows rows, int64_t first) const;

    llmdump_position where_{};
    int64_t first_ = 0;
    int64_t count_ = 0;
};

// Follows one model. It runs while dumping is off too, so that a run that is switched on late has its earlier tokens.
class Recorder {
public:
    // `version` may be empty.
    Recorder(const char *runtime, const char *version) : runtime_(runtime), version_(version) {}

    // Reads the settings again, and dumps the tokens, of which the first is at position `first`.
    Step begin(const int32_t *tokens, int64_t count, int64_t first);
    Step begin(const int64_t *tokens, int64_t count, int64_t first);

    // Leaves out a call that cannot be dumped, and says why in the run's fact `runtime.skipped`.
    void skip(const char *reason);

private:
    template <class Token>
    Step begin_with(const Token *tokens, int64_t count, int64_t first);
    llmdump_position place(int64_t first, int64_t count);

    std::string runtime_;
    std::string version_;
    llmdump_position next_{};
    // The positions of the last step.
    int64_t first_ = 0;
    int64_t end_ = 0;
    // The tokens from position `history_first_` on, and up to which position the sequence has dumped all.
    std::vector<int32_t> history_;
    int64_t history_first_ = 0;
    int64_t dumped_end_ = 0;
};

}  // namespace llmdump_taps
