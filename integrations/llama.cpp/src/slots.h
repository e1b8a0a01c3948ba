// What each of a context's sequences holds in its cache. llama.cpp's server calls these slots, and so do we, because
// one of them serves many of llmdump's sequences in turn.

#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "tensors.h"

namespace llmdump_llama {

constexpr int32_t UNKNOWN = -1;

// The token at each position, as far as it is known.
class History {
public:
    // What was at `first` and after it is gone. `tokens` is null if the batch brought embeddings.
    void append(int64_t first, const int32_t *tokens, int64_t count);
    void remove(Span positions);
    void move_back(Span positions, int64_t distance);
    void clear() { remove({0, END}); }

    // Whether the tokens before `end` are known, and computing them again would give what the cache has.
    bool explains(int64_t end) const;
    const std::vector<int32_t> &tokens() const { return tokens_; }

    static constexpr int64_t END = std::numeric_limits<int32_t>::max();

private:
    std::vector<int32_t> tokens_;
    // A moved entry was computed after tokens that are no longer there, and so is every entry that follows it.
    int64_t first_moved_ = END;
};

// The prompt that a slot is serving: one of llmdump's sequences.
struct Conversation {
    // Absent until something is dumped.
    std::optional<uint32_t> sequence;
    uint64_t next_step = 0;
    // Those of the last step, and whether it checked a draft.
    std::optional<Span> positions;
    bool was_draft = false;
    // What has been chosen since the last step, and whether anything ever was.
    std::optional<int32_t> sampled;
    bool is_answering = false;
    // How many tokens from position 0 on the run has.
    int64_t dumped_tokens = 0;
};

struct Slot {
    History history;
    std::optional<Conversation> conversation;
    // Whether cells and positions have parted, ever and since the last step.
    bool was_shifted = false;
    bool is_just_shifted = false;
    // The first position, the end and the change of each move since the last step.
    std::vector<int32_t> shifts;
};

// The functions that change slots mirror llama.cpp's: a negative slot is all, and a negative bound is none.
class Slots {
public:
    Slot &operator[](int32_t slot) { return slots_[slot]; }
    const std::map<int32_t, Slot> &all() const { return slots_; }

    void remove(int32_t slot, int32_t first, int32_t end);
    void move(int32_t slot, int32_t first, int32_t end, int32_t delta);
    void copy(int32_t from, int32_t to, int32_t first, int32_t end);
    // After a change that cannot be followed.
    void forget(int32_t slot);

    // `state` is what llama.cpp saved of the slot. It is recognised by its content, wherever it is kept meanwhile.
    void save(int32_t slot, const uint8_t *state, size_t bytes);
    void restore(int32_t slot, const uint8_t *state, size_t bytes);

    // The graph that turns the cached keys does not show whose they are, or where they go.
    void note_unexplained_shift();
    // After a graph that was not followed.
    void lose_track();
    void end_conversations();

private:
    template <typename Change>
    void each(int32_t slot, Change change);

    std::map<int32_t, Slot> slots_;
    // By a hash of the state, the newest first.
    std::deque<std::pair<size_t, History>> saved_;
};

}  // namespace llmdump_llama
