#include "batch.h"

namespace llmdump_llama {

std::vector<Batch::Row> &Batch::begin() {
    rows_.clear();
    next_ = first_left_ = 0;
    return rows_;
}

// llama.cpp keeps the order of each slot's rows, and takes several of one slot before it turns to another.
Batch::Row *Batch::take(int32_t token, int32_t position, int32_t slot) {
    const auto agree = [](int32_t one, int32_t other) { return one == other || one == UNKNOWN || other == UNKNOWN; };
    const auto fits = [&](const Row &row) {
        return !row.is_computed && agree(row.token, token) && agree(row.position, position) && agree(row.slot, slot);
    };
    while (first_left_ < rows_.size() && rows_[first_left_].is_computed) {
        ++first_left_;
    }
    size_t index = next_ < rows_.size() && fits(rows_[next_]) ? next_ : first_left_;
    while (index < rows_.size() && !fits(rows_[index])) {
        ++index;
    }
    if (index == rows_.size()) {
        return nullptr;
    }
    next_ = index + 1;
    rows_[index].is_computed = true;
    return &rows_[index];
}

const Batch::Row *Batch::output(int32_t index) const {
    if (index >= 0) {
        return static_cast<size_t>(index) < rows_.size() ? &rows_[static_cast<size_t>(index)] : nullptr;
    }
    for (auto row = rows_.rbegin(); row != rows_.rend(); ++row) {
        if (row->wants_logits && ++index == 0) {
            return &*row;
        }
    }
    return nullptr;
}

}  // namespace llmdump_llama
