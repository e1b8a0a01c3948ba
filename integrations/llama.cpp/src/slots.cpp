#include "slots.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "recent.h"

namespace llmdump_llama {
namespace {

Span between(int32_t first, int32_t end) {
    const int64_t start = std::max(first, 0);
    return {start, std::max<int64_t>((end < 0 ? History::END : end) - start, 0)};
}

// A state can be gigabytes. It ends with the last layer's values, which depend on every token.
size_t hash_of(const uint8_t *state, size_t bytes) {
    const size_t tail = std::min<size_t>(bytes, 16384);
    return bytes ^ std::hash<std::string_view>()({reinterpret_cast<const char *>(state) + bytes - tail, tail});
}

}  // namespace

void History::append(int64_t first, const int32_t *tokens, int64_t count) {
    remove({first, END});
    if (tokens != nullptr && static_cast<size_t>(first) == tokens_.size()) {
        tokens_.insert(tokens_.end(), tokens, tokens + count);
    }
}

void History::remove(Span positions) {
    const auto size = static_cast<int64_t>(tokens_.size());
    const auto first = tokens_.begin() + std::min(positions.first, size);
    if (positions.end() < size) {
        std::fill_n(first, positions.count, UNKNOWN);
        return;
    }
    tokens_.erase(first, tokens_.end());
    first_moved_ = positions.first <= first_moved_ ? END : first_moved_;
}

void History::move_back(Span positions, int64_t distance) {
    const int64_t end = std::min(positions.end(), static_cast<int64_t>(tokens_.size()));
    for (int64_t position = positions.first; position < end; ++position) {
        const int32_t token = std::exchange(tokens_[static_cast<size_t>(position)], UNKNOWN);
        if (position >= distance) {
            tokens_[static_cast<size_t>(position - distance)] = token;
        }
    }
    first_moved_ = std::min(first_moved_, std::max<int64_t>(positions.first - distance, 0));
}

bool History::explains(int64_t end) const {
    return end <= first_moved_ && static_cast<size_t>(end) <= tokens_.size() &&
           std::count(tokens_.begin(), tokens_.begin() + end, UNKNOWN) == 0;
}

template <typename Change>
void Slots::each(int32_t slot, Change change) {
    for (auto &[number, found] : slots_) {
        if (slot < 0 || slot == number) {
            change(found);
        }
    }
}

void Slots::remove(int32_t slot, int32_t first, int32_t end) {
    each(slot, [&](Slot &found) {
        if (first <= 0 && end < 0) {
            found = {};
        } else {
            found.history.remove(between(first, end));
        }
    });
}

void Slots::move(int32_t slot, int32_t first, int32_t end, int32_t delta) {
    const Span moved = between(first, end);
    if (delta == 0 || moved.count == 0) {
        return;
    }
    each(slot, [&](Slot &found) {
        if (delta < 0) {
            found.history.move_back(moved, -int64_t{delta});
        } else {
            found.history.remove({moved.first, History::END});
        }
        found.was_shifted = true;
        int64_t last_end = moved.end();
        if (found.conversation && found.conversation->positions) {
            Span &last = *found.conversation->positions;
            last_end = std::min(last_end, last.end());
            last.first += moved.first < last.end() && last.end() <= moved.end() ? delta : 0;
        }
        found.shifts.insert(found.shifts.end(),
                            {static_cast<int32_t>(moved.first), static_cast<int32_t>(last_end), delta});
    });
}

void Slots::copy(int32_t from, int32_t to, int32_t first, int32_t end) {
    if (from == to) {
        return;
    }
    Slot copied;
    if (const auto found = slots_.find(from); found != slots_.end() && first <= 0) {
        copied.history = found->second.history;
        copied.history.remove({end < 0 ? History::END : end, History::END});
        copied.was_shifted = found->second.was_shifted;
    }
    slots_[to] = std::move(copied);
}

void Slots::forget(int32_t slot) {
    each(slot, [](Slot &found) {
        found.history.clear();
        found.was_shifted = true;
    });
}

void Slots::save(int32_t slot, const uint8_t *state, size_t bytes) {
    if (const auto found = slots_.find(slot); found != slots_.end()) {
        saved_.emplace_front(hash_of(state, bytes), found->second.history);
        forget_oldest(saved_, [](const auto &one) { return one.second.tokens().size(); });
    }
}

void Slots::restore(int32_t slot, const uint8_t *state, size_t bytes) {
    const size_t hash = hash_of(state, bytes);
    const auto saved = std::find_if(saved_.begin(), saved_.end(), [&](const auto &one) { return one.first == hash; });
    Slot &restored = slots_[slot] = {};
    restored.history = saved != saved_.end() ? saved->second : History();
    restored.was_shifted = !restored.history.explains(static_cast<int64_t>(restored.history.tokens().size()));
}

void Slots::note_unexplained_shift() {
    forget(-1);
    each(-1, [](Slot &found) { found.is_just_shifted = true; });
}

void Slots::lose_track() {
    each(-1, [](Slot &found) {
        found.history.clear();
        if (found.conversation) {
            found.conversation->positions.reset();
        }
    });
}

void Slots::end_conversations() {
    each(-1, [](Slot &found) { found.conversation.reset(); });
}

}  // namespace llmdump_llama
