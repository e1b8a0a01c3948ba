#include "timeline.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "prompts.h"

namespace llmdump_llama {
namespace {

// Only ever compared.
std::atomic<const Timeline *> owner{nullptr};
std::atomic<const Timeline *> previous_owner{nullptr};
// A sequence that no conversation has taken is not ended, since the program may have dumped the prompt's text there.
std::atomic<int64_t> taken_sequence{-1};

uint32_t current_sequence() {
    llmdump_position position{};
    llmdump_get_position(&position);
    return position.sequence;
}

uint32_t number(Conversation &conversation) {
    if (!conversation.sequence) {
        if (taken_sequence == current_sequence()) {
            llmdump_next_sequence();
        }
        conversation.sequence = current_sequence();
        taken_sequence = *conversation.sequence;
    }
    return *conversation.sequence;
}

bool wants_in_step(uint64_t step, const llmdump_site &site, const char *name) {
    const llmdump_site placed = in_step(site, {0, step, 0});
    return llmdump_wants(&placed, name, LLMDUMP_NUL_TERMINATED);
}

// The slot holds a whole prompt just before the first token is chosen.
void dump_prompt_text(Slot &slot) {
    if (const auto text = text_tokenized_as(slot.history.tokens())) {
        dump_text(in_step(site_at(LLMDUMP_KIND_PROMPT), {number(*slot.conversation), 0, 0}), "text", *text);
    }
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
    slots_.end_conversations();
    return Turn::Gained;
}

void Timeline::begin_graph() const {
    llmdump_set_step(next_step_);
}

bool Timeline::may_want(const llmdump_site &site, const char *name) const {
    const auto goes_on = [&](const auto &entry) {
        return entry.second.conversation && wants_in_step(entry.second.conversation->next_step, site, name);
    };
    return wants_in_step(0, site, name) || std::any_of(slots_.all().begin(), slots_.all().end(), goes_on);
}

bool Timeline::place(Rows &rows, bool is_dumped) {
    // Among several slots, the program's new sequence waits for a conversation that begins, or a prompt that goes on.
    const bool is_program_ahead = sequence_ != current_sequence();
    if (is_program_ahead && slots_.all().size() == 1) {
        slots_.end_conversations();
    }
    find_slots(rows);
    if (is_program_ahead && rows.count > 1 && rows.slots.front() == rows.slots.back()) {
        slots_[rows.slots.front()].conversation.reset();
    }
    steps_.clear();
    bool is_one_each = true;
    for (Span part; part.end() < rows.count;) {
        const auto first = rows.slots.begin() + part.end();
        const auto end = std::find_if(first, rows.slots.end(), [&](int32_t slot) { return slot != *first; });
        part = {part.end(), end - first};
        Slot &slot = slots_[*first];
        place_step(slot, rows, part, is_dumped);
        // The patches of an image share their positions, but have no tokens.
        is_one_each = is_one_each && (slot.conversation->positions || rows.tokens.empty());
    }
    sequence_ = current_sequence();
    return is_one_each;
}

void Timeline::find_slots(Rows &rows) {
    const auto count = static_cast<size_t>(rows.count);
    rows.slots.resize(count, UNKNOWN);
    rows.positions.resize(count, UNKNOWN);
    told_.resize(count);
    for (size_t row = 0; row < count; ++row) {
        int32_t &slot = rows.slots[row];
        int32_t &position = rows.positions[row];
        told_[row] = batch_.take(rows.tokens.empty() ? UNKNOWN : rows.tokens[row], position, slot);
        slot = told_[row] != nullptr ? told_[row]->slot : std::max(slot, 0);
        position = position == UNKNOWN && told_[row] != nullptr ? told_[row]->position : position;
        if (position == UNKNOWN && row > 0 && rows.slots[row - 1] == slot) {
            position = rows.positions[row - 1] + 1;
        } else if (position == UNKNOWN) {
            const auto &last = slots_[slot].conversation;
            position = last && last->positions ? static_cast<int32_t>(last->positions->end()) : 0;
        }
    }
}

bool Timeline::all_want_logits(Span part) const {
    return std::all_of(told_.begin() + part.first, told_.begin() + part.end(),
                       [](const Batch::Row *row) { return row != nullptr && row->wants_logits; });
}

bool Timeline::starts_prompt(const Slot &slot, const Rows &rows, Span part, std::optional<Span> positions) const {
    if (!positions || positions->first == 0) {
        return positions.has_value();
    }
    if (!slot.conversation || !slot.conversation->positions || slot.is_just_shifted) {
        return false;
    }
    const Conversation &last = *slot.conversation;
    // An answer goes on with the token that was chosen, and perhaps a draft. A chat's next turn may begin with it too.
    if (last.sampled && !rows.tokens.empty()) {
        const bool follows =
            positions->first == last.positions->end() && rows.tokens[static_cast<size_t>(part.first)] == *last.sampled;
        if (!all_want_logits(part) || !(follows || last.was_draft)) {
            return true;
        }
    }
    // Going back into the last batch is how drafted tokens are rejected. Any other jump is another conversation.
    return positions->first <= last.positions->first || positions->first > last.positions->end();
}

void Timeline::place_step(Slot &slot, const Rows &rows, Span part, bool is_dumped) {
    const std::optional<Span> positions = span_of(rows.positions, part);
    const bool is_new_prompt = starts_prompt(slot, rows, part, positions);
    if (is_new_prompt || !slot.conversation) {
        slot.conversation.emplace();
    }
    // Unless we are told, a prompt that starts late shares a prefix with some earlier one, but not which.
    if (!positions || (is_new_prompt && !is_told_)) {
        slot.history.clear();
    }
    if (positions) {
        const int32_t *tokens = rows.tokens.empty() ? nullptr : rows.tokens.data() + part.first;
        slot.history.append(positions->first, tokens, part.count);
        slot.was_shifted = slot.was_shifted && positions->first != 0;
    }
    Conversation &conversation = *slot.conversation;
    const uint64_t step_number = conversation.next_step++;
    conversation.positions = positions;
    conversation.was_draft = conversation.is_answering && part.count > 1;
    conversation.sampled.reset();
    conversation.dumped_tokens = std::min(conversation.dumped_tokens, positions ? positions->first : 0);
    if (part.first == 0 && std::exchange(next_step_, step_number + 1) != step_number) {
        llmdump_set_step(step_number);
    }

    if (is_dumped && is_told_ && !conversation.is_answering) {
        dump_prompt_text(slot);
    }
    if (is_dumped && wants_in_step(step_number, site_at(LLMDUMP_KIND_INPUTS), nullptr)) {
        const bool is_alone = slots_.all().size() == 1;
        steps_.push_back({{number(conversation), step_number, 0}, part, positions, !slot.was_shifted, is_alone});
        dump_inputs(slot, rows, steps_.back());
        for (int64_t row = part.first; row < part.end(); ++row) {
            if (Batch::Row *told = told_[static_cast<size_t>(row)]) {
                told->step = steps_.back().at;
                told->later_rows = part.end() - 1 - row;
            }
        }
    }
    slot.is_just_shifted = false;
    slot.shifts.clear();
}

void Timeline::dump_inputs(Slot &slot, const Rows &rows, const Step &step) const {
    const llmdump_site site = in_step(site_at(LLMDUMP_KIND_INPUTS), step.at);
    if (!slot.shifts.empty()) {
        dump_list(site, "context_shift", slot.shifts.data(), static_cast<int64_t>(slot.shifts.size()));
    }
    if (slot.is_just_shifted) {
        dump_number(site, "unknown_context_shift", 1);
    }
    if (step.positions) {
        const Span earlier{0, step.positions->first};
        if (std::exchange(slot.conversation->dumped_tokens, step.positions->end()) < earlier.count &&
            slot.history.explains(earlier.count)) {
            dump_list(site, "earlier_tokens", slot.history.tokens().data(), earlier.count, earlier);
        }
    }
    if (!rows.tokens.empty()) {
        dump_list(site, "input_tokens", rows.tokens.data() + step.rows.first, step.rows.count, step.positions);
    }
    if (!step.positions) {
        dump_list(site, "input_positions", rows.positions.data() + step.rows.first, step.rows.count);
    }
}

void Timeline::note_shift_graph() {
    if (!is_told_) {
        slots_.note_unexplained_shift();
    }
}

void Timeline::note_unseen_graph() {
    steps_.clear();
    slots_.lose_track();
}

std::vector<Batch::Row> &Timeline::announce_batch() {
    is_told_ = true;
    return batch_.begin();
}

void Timeline::note_sampled(int32_t index, int32_t token, bool is_forced) {
    const Batch::Row *row = batch_.output(index);
    if (row == nullptr || !row->is_computed || !slots_[row->slot].conversation) {
        return;
    }
    Conversation &conversation = *slots_[row->slot].conversation;
    // Several answers to one prompt are all drawn from its logits, and the first is this slot's.
    if (conversation.sampled && !conversation.was_draft) {
        return;
    }
    conversation.sampled = token;
    conversation.is_answering = true;
    if (row->step) {
        std::string name = is_forced ? "forced_token" : "sampled_token";
        name += row->later_rows > 0 ? "." + std::to_string(row->later_rows) : "";
        dump_number(in_step(site_at(LLMDUMP_KIND_RESPONSE), *row->step), name.c_str(), token);
    }
}

}  // namespace llmdump_llama
