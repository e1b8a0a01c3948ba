#include "shared_cache.h"

#include <algorithm>
#include <cmath>

namespace llmdump_llama {

bool SharedCache::take_if_alone(const std::vector<int64_t> &cells, const std::vector<int32_t> &positions) {
    const std::optional<Span> span = span_of(cells, {0, static_cast<int64_t>(cells.size())});
    if (!is_alone_ || !span || !std::equal(cells.begin(), cells.end(), positions.begin())) {
        return false;
    }
    cells_.resize(static_cast<size_t>(span->first), {0, 1});
    std::generate_n(std::back_inserter(cells_), span->count, [&] { return Cell{0, ++written_}; });
    return true;
}

void SharedCache::assign(const ggml_tensor &mask, const std::vector<int64_t> &cells, Slots &slots,
                         std::vector<int32_t> &found) {
    cells_.resize(std::max(cells_.size(), static_cast<size_t>(mask.ne[0])));
    for (const int64_t cell : cells) {
        cells_.at(static_cast<size_t>(cell)) = {};
    }
    const uint64_t graph_start = written_;
    for (size_t row = 0; row < cells.size(); ++row) {
        const bool follows = row > 0 && newest_seen(mask, row, {cells[row - 1], 1}).written != 0;
        found.push_back(follows ? found.back()
                                : slot_after(newest_seen(mask, row, {0, mask.ne[0]}), graph_start, slots));
        cells_[static_cast<size_t>(cells[row])] = {found.back(), ++written_};
    }
}

SharedCache::Cell SharedCache::newest_seen(const ggml_tensor &mask, size_t row, Span range) {
    const size_t offset = row * mask.nb[1] + static_cast<size_t>(range.first) * mask.nb[0];
    const void *values = host_bytes(mask, offset, static_cast<size_t>(range.count) * mask.nb[0], scratch_);
    Cell newest;
    for (int64_t index = 0; values != nullptr && index < range.count; ++index) {
        const Cell &cell = cells_[static_cast<size_t>(range.first + index)];
        if (cell.written > newest.written &&
            !std::isinf(mask.type == GGML_TYPE_F16 ? ggml_fp16_to_fp32(static_cast<const ggml_fp16_t *>(values)[index])
                                                   : static_cast<const float *>(values)[index])) {
            newest = cell;
        }
    }
    return newest;
}

int32_t SharedCache::slot_after(Cell before, uint64_t graph_start, Slots &slots) {
    const auto is_later = [&](const Cell &cell) { return cell.slot == before.slot && cell.written > before.written; };
    const auto is_rival = [&](const Cell &cell) { return is_later(cell) && cell.written > graph_start; };
    if (before.slot != UNKNOWN && std::none_of(cells_.begin(), cells_.end(), is_rival)) {
        // The slot's later tokens were rejected, or are another branch, which will get a slot of its own.
        for (Cell &cell : cells_) {
            cell.slot = is_later(cell) ? UNKNOWN : cell.slot;
        }
        return before.slot;
    }
    int32_t free = 0;
    while (std::any_of(cells_.begin(), cells_.end(), [&](const Cell &cell) { return cell.slot == free; })) {
        ++free;
    }
    is_alone_ = is_alone_ && free == 0;
    slots.remove(free, -1, -1);
    return free;
}

}  // namespace llmdump_llama
