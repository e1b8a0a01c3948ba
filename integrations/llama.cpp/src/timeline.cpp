#include "timeline.h"

#include <algorithm>
#include <atomic>

namespace llmdump_llama {
namespace {

// Only ever compared.
std::atomic<const Timeline *> owner{nullptr};
std::atomic<const Timeline *> previous_owner{nullptr};
// A sequence with no step in it is not ended, since the program may have dumped the new prompt's text there.
std::atomic<int64_t> sequence_with_steps{-1};

uint32_t current_sequence() {
    llmdump_position position{};
    llmdump_get_position(&position);
    return position.sequence;
}

}  // namespace

Timeline::Timeline() {
    owner = nullptr;
}

Timeline::~Timeline() {
    for (auto *holder : {&owner, &previous_owner}) {
        const Timeline *self = this;
        holder->compare_exchange_strong(self, nullptr);
    }
}

Timeline::Turn Timeline::claim() {
    const Timeline *found = nullptr;
    if (!owner.compare_exchange_strong(found, this) && found != this) {
        return Turn::Others;
    }
    if (previous_owner.exchange(this) == this) {
        return Turn::Kept;
    }
    sequence_.reset();
    return Turn::Gained;
}

void Timeline::begin_step() const {
    llmdump_set_step(next_step_);
}

bool Timeline::may_want(llmdump_site site, const char *name) const {
    if (llmdump_wants(&site, name, LLMDUMP_NUL_TERMINATED)) {
        return true;
    }
    site.flags = LLMDUMP_SITE_POSITION;
    site.position.step = 0;
    return llmdump_wants(&site, name, LLMDUMP_NUL_TERMINATED);
}

// Going back into the last batch is how drafted tokens are rejected. Any other jump is another conversation.
bool Timeline::starts_prompt(std::optional<Span> positions) const {
    if (!positions) {
        return false;
    }
    if (positions->first == 0) {
        return true;
    }
    return positions_ && !is_just_shifted_ &&
           (positions->first <= positions_->first || positions->first > positions_->end());
}

void Timeline::place_step(std::optional<Span> positions, const std::vector<int32_t> &tokens) {
    const bool is_new_prompt = starts_prompt(positions);
    if (is_new_prompt || sequence_ != current_sequence()) {
        if (sequence_with_steps == current_sequence()) {
            llmdump_next_sequence();
        }
        sequence_ = current_sequence();
        next_step_ = 0;
        dumped_tokens_ = 0;
        begin_step();
    }
    ++next_step_;
    positions_ = positions;
    is_just_shifted_ = false;
    was_shifted_ = was_shifted_ && !(positions && positions->first == 0);
    if (LLMDUMP_ENABLED(LLMDUMP_KIND_INPUTS)) {
        sequence_with_steps = *sequence_;
    }

    // A prompt that starts late shares a prefix with some earlier one, but the graph does not show with which.
    if (is_new_prompt) {
        history_.clear();
    }
    if (positions && !tokens.empty() && static_cast<size_t>(positions->first) <= history_.size()) {
        history_.resize(static_cast<size_t>(positions->first));
        history_.insert(history_.end(), tokens.begin(), tokens.end());
        dumped_tokens_ = std::min(dumped_tokens_, positions->first);
    } else {
        history_.clear();
    }
}

void Timeline::dump_tokens(const std::vector<int32_t> &tokens) {
    if (tokens.empty() || !LLMDUMP_ENABLED(LLMDUMP_KIND_INPUTS)) {
        return;
    }
    if (positions_ && !history_.empty()) {
        if (dumped_tokens_ < positions_->first) {
            const Span earlier{0, positions_->first};
            dump_list(LLMDUMP_KIND_INPUTS, "earlier_tokens", history_.data(), earlier.count, earlier);
        }
        dumped_tokens_ = positions_->end();
    }
    dump_list(LLMDUMP_KIND_INPUTS, "input_tokens", tokens.data(), static_cast<int64_t>(tokens.size()), positions_);
}

void Timeline::note_shift() {
    was_shifted_ = is_just_shifted_ = true;
    history_.clear();
}

void Timeline::note_unseen_graph() {
    positions_.reset();
    history_.clear();
}

int64_t Timeline::next_position() const {
    return positions_ && sequence_ == current_sequence() ? positions_->end() : 0;
}

void dump_list(llmdump_kind kind, const char *name, const int32_t *values, int64_t count,
               std::optional<Span> positions) {
    Layout layout;
    layout.type = GGML_TYPE_I32;
    layout.bytes = static_cast<size_t>(count) * sizeof *values;
    layout.rank = 1;
    layout.shape[0] = count;
    layout.token_axis = 0;
    const llmdump_tensor tensor = describe(layout, values, positions);
    const llmdump_site site = site_at(kind);
    llmdump_dump(&site, name, LLMDUMP_NUL_TERMINATED, LLMDUMP_FORM_LIST, &tensor);
}

}  // namespace llmdump_llama
