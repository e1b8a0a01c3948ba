#include "recorder.h"

#include <llmdump.hpp>

#include <algorithm>
#include <exception>
#include <mutex>
#include <optional>

namespace llmdump_taps {
namespace {

using llmdump::Kind;
using llmdump::Site;
using llmdump::Tensor;

// The logits of a whole prompt would be most of a run, and an app reads only those of its last token or its draft.
constexpr int64_t most_logit_rows = 32;

// A process has one run, which its models take turns in.
std::mutex turn;
const Recorder *last_recorder = nullptr;
// One with no step in it is not ended, since the app may have dumped the new prompt's text there.
std::optional<uint32_t> sequence_in_use;

size_t bytes_of(llmdump_dtype dtype, int64_t values) {
    return static_cast<size_t>(values) * (dtype == LLMDUMP_DTYPE_F32 ? 4 : 2);
}

void dump_tokens(const llmdump_position &where, const char *name, const int32_t *tokens, int64_t count, int64_t first) {
    const Tensor tensor(tokens, static_cast<size_t>(count), count);
    llmdump::dump(Site(Kind::Inputs).at(where), name,
                  llmdump::Value{LLMDUMP_FORM_LIST, tensor.with_tokens(0, static_cast<uint64_t>(first))});
}

}  // namespace

bool Step::is_wanted() const {
    return count_ > 0 && (llmdump::enabled(Kind::Inputs) || llmdump::enabled(Kind::ChunkOutput) ||
                          llmdump::enabled(Kind::Response) || llmdump::enabled(Kind::Cache));
}

void Step::dump_state(int64_t index, Rows rows) const {
    rows.count = std::min(rows.count, count_);
    if (index == 0) {
        dump_rows(LLMDUMP_KIND_INPUTS, 0, "embeddings", rows, first_);
    } else {
        dump_rows(LLMDUMP_KIND_CHUNK_OUTPUT, index - 1, "output", rows, first_);
    }
}

void Step::dump_logits(Rows rows) const {
    const int64_t kept = std::min({rows.count, count_, most_logit_rows});
    rows.data = static_cast<const char *>(rows.data) + bytes_of(rows.dtype, (rows.count - kept) * rows.width);
    rows.count = kept;
    dump_rows(LLMDUMP_KIND_RESPONSE, 0, "logits", rows, first_ + count_ - kept);
}

void Step::dump_rows(llmdump_kind kind, int64_t chunk, const char *name, Rows rows, int64_t first) const {
    if (rows.count <= 0) {
        return;
    }
    const Tensor tensor(rows.dtype, rows.data, bytes_of(rows.dtype, rows.count * rows.width), {rows.count, rows.width});
    llmdump::dump(Site(static_cast<Kind>(kind)).at(where_).chunk(static_cast<uint64_t>(chunk)), name,
                  tensor.with_tokens(0, static_cast<uint64_t>(first)));
}

void Step::dump_cache(int64_t layer, const char *name, const Cache &cache) const {
    const int64_t unused = cache.cells - (first_ + count_);
    // A window that has begun to slide no longer holds each position in its own cell.
    if (unused < 0) {
        return;
    }
    const Tensor tensor(cache.dtype, cache.data, bytes_of(cache.dtype, cache.heads * cache.cells * cache.head_dim),
                        {cache.heads, cache.cells, cache.head_dim});
    llmdump::dump(Site(Kind::Cache).at(where_).chunk(static_cast<uint64_t>(layer)), name,
                  tensor.with_tokens(1, 0, 0, static_cast<size_t>(unused)));
}

Step Recorder::begin(const int32_t *tokens, int64_t count, int64_t first) {
    return begin_with(tokens, count, first);
}

Step Recorder::begin(const int64_t *tokens, int64_t count, int64_t first) {
    return begin_with(tokens, count, first);
}

void Recorder::skip(const char *reason) {
    const std::lock_guard lock(turn);
    llmdump_set_fact("runtime.skipped", reason);
    first_ = end_ = 0;
}

template <class Token>
Step Recorder::begin_with(const Token *tokens, int64_t count, int64_t first) {
    if (tokens == nullptr || count <= 0 || first < 0) {
        skip("a step had no tokens, or a negative position");
        return {};
    }
    std::unique_lock lock(turn);
    const llmdump_position where = place(first, count);
    // The callers are C, and the app's step has succeeded.
    try {
        history_.resize(static_cast<size_t>(first - history_first_));
        history_.insert(history_.end(), tokens, tokens + count);
    } catch (const std::exception &) {
        lock.unlock();
        skip("there was no memory for a step's tokens");
        return {};
    }
    dumped_end_ = std::min(dumped_end_, first);

    if (llmdump::wants(Site(Kind::Inputs).at(where), "input_tokens")) {
        if (history_first_ == 0 && dumped_end_ < first) {
            dump_tokens(where, "earlier_tokens", history_.data(), first, 0);
        }
        dump_tokens(where, "input_tokens", history_.data() + (first - history_first_), count, first);
        dumped_end_ = end_;
    }
    const Step step(where, first, count);
    if (step.is_wanted()) {
        sequence_in_use = where.sequence;
    }
    return step;
}

llmdump_position Recorder::place(int64_t first, int64_t count) {
    // Going back into the last step rejects a draft. After any other jump, the cache may be another conversation's.
    const bool continues = first_ < first && first <= end_;
    if (!continues) {
        history_first_ = first;
    }
    first_ = first;
    end_ = first + count;

    const bool takes_over = last_recorder != this;
    if (takes_over || !continues || next_.sequence != llmdump::position().sequence) {
        if (sequence_in_use == llmdump::position().sequence) {
            llmdump_next_sequence();
        }
        next_ = {llmdump::position().sequence, 0, 0};
        dumped_end_ = 0;
    }
    if (takes_over) {
        last_recorder = this;
        llmdump_set_fact("runtime", runtime_.c_str());
        if (!version_.empty()) {
            llmdump_set_fact("runtime.version", version_.c_str());
        }
    }
    const llmdump_position where = next_;
    llmdump_set_step(next_.step++);
    return where;
}

}  // namespace llmdump_taps
