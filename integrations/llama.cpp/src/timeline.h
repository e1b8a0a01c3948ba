// Turns a context's graphs into llmdump's steps and sequences. It runs while dumping is off too, so that a run that
// is switched on late has the right numbers.

#pragma once

#include "batch.h"

namespace llmdump_llama {

// What a graph shows of its rows. Each list is empty if it does not, and otherwise has an entry for each row.
struct Rows {
    int64_t count = 0;
    std::vector<int32_t> tokens;
    std::vector<int32_t> positions;
    // Only where each slot has a cache of its own.
    std::vector<int32_t> slots;
};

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
    void begin_graph() const;

    // As `llmdump_wants`, before the graph has been placed: it may go on with any conversation, or begin one.
    bool may_want(const llmdump_site &site, const char *name) const;

    // Makes a step of each slot's rows, and dumps their tokens if `is_dumped`. It fills in what `rows` lacks.
    // False if the rows are of several sequences that cannot be told apart.
    bool place(Rows &rows, bool is_dumped);
    // Those steps of the graph that the settings let through.
    const std::vector<Step> &steps() const { return steps_; }

    void note_shift_graph();
    void note_unseen_graph();

    // The rest is for a caller that sees the program's calls to llama.cpp. Once it has announced a batch, it must
    // announce every one, and mirror every change to the cache in `slots`.
    std::vector<Batch::Row> &announce_batch();
    bool is_told() const { return is_told_; }
    Slots &slots() { return slots_; }
    // `index` is as in `llama_get_logits_ith`. A token is forced if more than the logits chose it.
    void note_sampled(int32_t index, int32_t token, bool is_forced);

private:
    void find_slots(Rows &rows);
    void place_step(Slot &slot, const Rows &rows, Span part, bool is_dumped);
    bool starts_prompt(const Slot &slot, const Rows &rows, Span part, std::optional<Span> positions) const;
    bool all_want_logits(Span part) const;
    void dump_inputs(Slot &slot, const Rows &rows, const Step &step) const;

    Slots slots_;
    Batch batch_;
    bool is_told_ = false;
    // The current sequence as we left it. The program may begin another.
    std::optional<uint32_t> sequence_;
    // The step that the next graph probably is.
    uint64_t next_step_ = 0;
    std::vector<Step> steps_;
    // For each of the graph's rows, its row in the batch, or null.
    std::vector<Batch::Row *> told_;
};

}  // namespace llmdump_llama
