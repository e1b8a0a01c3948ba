// Turns a context's graphs into llmdump's steps and sequences. It runs while dumping is off too, so that a run that
// is switched on late has the right numbers.

#pragma once

#include "tensors.h"

namespace llmdump_llama {

class Timeline {
public:
    Timeline();
    Timeline(const Timeline &) = delete;
    Timeline &operator=(const Timeline &) = delete;
    ~Timeline();

    enum class Turn { Others, Gained, Kept };

    // A process has one run, so one context dumps: the first to compute since the last was attached.
    Turn claim();

    // Reads the settings again.
    void begin_step() const;

    // As `llmdump_wants`. Until the step has been placed it may yet turn out to be step 0 of another prompt.
    bool may_want(llmdump_site site, const char *name) const;

    // `positions` is absent if they are not consecutive, and `tokens` is empty if the batch brought embeddings.
    void place_step(std::optional<Span> positions, const std::vector<int32_t> &tokens);

    // Dumps the step's tokens, and the earlier ones if the run lacks them.
    void dump_tokens(const std::vector<int32_t> &tokens);

    void note_shift();
    void note_unseen_graph();

    // Where a model that tells no positions has got to.
    int64_t next_position() const;
    std::optional<Span> positions() const { return positions_; }
    bool is_in_order() const { return !was_shifted_; }

private:
    bool starts_prompt(std::optional<Span> positions) const;

    // Absent until a step has been placed.
    std::optional<uint32_t> sequence_;
    uint64_t next_step_ = 0;
    std::optional<Span> positions_;
    bool was_shifted_ = false;
    bool is_just_shifted_ = false;
    // The tokens from position 0 on, or empty if some are not known, and how many of them the run has.
    std::vector<int32_t> history_;
    int64_t dumped_tokens_ = 0;
};

// A list is text, so it is kept where tensors are only summarised.
void dump_list(llmdump_kind kind, const char *name, const int32_t *values, int64_t count,
               std::optional<Span> positions = std::nullopt);

}  // namespace llmdump_llama
