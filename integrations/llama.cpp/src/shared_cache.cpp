#include "shared_cache.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace llmdump_llama {
namespace {

bool is_open(ggml_type type, const void *mask, size_t column) {
    return mask != nullptr &&
           !std::isinf(type == GGML_TYPE_F16 ? ggml_fp16_to_fp32(static_cast<const ggml_fp16_t *>(mask)[column])
                                             : static_cast<const float *>(mask)[column]);
}

}  // namespace

bool SharedCache::take_if_alone(const std::vector<int64_t> &cells, const std::vector<int32_t> &positions) {
    const std::optional<Span> span = span_of(cells, {0, static_cast<int64_t>(cells.size())});
    if (!is_alone_ || !span || !std::equal(cells.begin(), cells.end(), positions.begin())) {
        return false;
    }
    cells_.resize(static_cast<size_t>(span->first), {0, 1});
    std::generate_n(std::back_inserter(cells_), span->count, [&] { return Cell{0, ++written_}; });
    return true;
}

void SharedCache::assign(const Mask &mask, const std::vector<int64_t> &cells, Slots &slots,
                         std::vector<int32_t> &found) {
    cells_.resize(std::max(cells_.size(), static_cast<size_t>(*std::max_element(cells.begin(), cells.end())) + 1));
    for (const int64_t cell : cells) {
        cells_[static_cast<size_t>(cell)] = {};
    }
    const uint64_t graph_start = written_;
    for (size_t row = 0; row < cells.size(); ++row) {
        if (const auto group = static_cast<size_t>(mask.values.ne[1]); row % group == 0) {
            columns_.resize(static_cast<size_t>(mask.values.ne[0]));
            std::iota(columns_.begin(), columns_.end(), 0);
            if (mask.cells != nullptr) {
                const size_t bytes = mask.cells->nb[1];
                ggml_backend_tensor_get(mask.cells, columns_.data(), row / group * bytes, bytes);
            }
        }
        const bool follows = row > 0 && sees(mask, row, cells[row - 1]);
        found.push_back(follows ? found.back() : slot_after(newest_seen(mask, row), graph_start, slots));
        cells_[static_cast<size_t>(cells[row])] = {found.back(), ++written_};
    }
}

bool SharedCache::sees(const Mask &mask, size_t row, int64_t cell) {
    const int64_t column =
        mask.cells != nullptr ? std::find(columns_.begin(), columns_.end(), cell) - columns_.begin() : cell;
    const size_t offset = row * mask.values.nb[1] + static_cast<size_t>(column) * mask.values.nb[0];
    return column < mask.values.ne[0] &&
           is_open(mask.values.type, host_bytes(mask.values, offset, mask.values.nb[0], scratch_), 0);
}

SharedCache::Cell SharedCache::newest_seen(const Mask &mask, size_t row) {
    const void *values = host_bytes(mask.values, row * mask.values.nb[1], mask.values.nb[1], scratch_);
    Cell newest;
    // The newest are usually last.
    for (size_t column = columns_.size(); column-- > 0;) {
        const auto cell = static_cast<size_t>(columns_[column]);
        const bool is_newer = cell < cells_.size() && cells_[cell].written > newest.written;
        if (is_newer && is_open(mask.values.type, values, column)) {
            newest = cells_[cell];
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
