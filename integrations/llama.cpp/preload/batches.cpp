// Says whose each token of a batch is.

#include <algorithm>
#include <map>
#include <mutex>

#include "preload.h"

using llmdump_llama::Batch;
using llmdump_llama::Timeline;

namespace {

// llama.cpp's programs begin with a batch of just the start and end tokens, and no longer say that it is a warm-up.
bool is_warm_up(const llama_context *context, const std::vector<Batch::Row> &rows) {
    const llama_vocab *vocab = llama_model_get_vocab(llama_get_model(context));
    std::vector<llama_token> tokens{llama_vocab_bos(vocab), llama_vocab_eos(vocab)};
    tokens.erase(std::remove(tokens.begin(), tokens.end(), LLAMA_TOKEN_NULL), tokens.end());
    tokens.resize(std::max<size_t>(tokens.size(), 1), 0);
    return std::equal(rows.begin(), rows.end(), tokens.begin(), tokens.end(),
                      [](const Batch::Row &row, llama_token token) { return row.token == token; });
}

template <typename Fill, typename Compute>
int32_t announced(const llama_context *context, Fill fill, Compute compute) {
    bool is_left_out = false;
    llmdump_llama::tell(context, [&](Timeline &timeline) {
        const bool is_first = !timeline.is_told();
        std::vector<Batch::Row> &rows = timeline.announce_batch();
        fill(rows);
        is_left_out = is_first && is_warm_up(context, rows);
    });
    const llmdump_llama::Pause pause(context, is_left_out);
    return compute();
}

}  // namespace

int32_t llama_decode(llama_context *ctx, llama_batch batch) {
    const auto fill = [&](std::vector<Batch::Row> &rows) {
        for (int32_t index = 0; index < batch.n_tokens; ++index) {
            Batch::Row &row = rows.emplace_back();
            row.token = batch.token != nullptr ? batch.token[index] : row.token;
            row.position = batch.pos != nullptr ? batch.pos[index] : row.position;
            row.slot = batch.seq_id != nullptr ? batch.seq_id[index][0] : row.slot;
            row.wants_logits = batch.logits != nullptr ? batch.logits[index] != 0 : index == batch.n_tokens - 1;
        }
    };
    return announced(ctx, fill, [&] { return ORIGINAL(llama_decode)(ctx, batch); });
}

#ifdef LLMDUMP_HAS_LLAMA_PROCESS

// Newer versions keep a batch to themselves, so we follow it as it is put together.
namespace {

struct Batches {
    std::mutex lock;
    std::map<const llama_batch_ext *, std::vector<Batch::Row>> rows;
};

// Never destroyed, because programs free their batches in static destructors.
Batches &batches() {
    static auto *const batches = new Batches;
    return *batches;
}

// A batch that was cleared begins at index 0 again.
int32_t added(const llama_batch_ext *batch, int32_t index, llama_seq_id slot, llama_token token = LLAMA_TOKEN_NULL) {
    const std::lock_guard guard(batches().lock);
    try {
        if (index >= 0) {
            std::vector<Batch::Row> &rows = batches().rows[batch];
            rows.resize(static_cast<size_t>(index));
            rows.push_back({token, llmdump_llama::UNKNOWN, slot});
        }
    } catch (const std::exception &) {
        batches().rows.erase(batch);
    }
    return index;
}

template <typename Value>
bool changed(bool is_done, const llama_batch_ext *batch, int32_t index, Value Batch::Row::*field, const Value *value) {
    const std::lock_guard guard(batches().lock);
    const auto found = batches().rows.find(batch);
    if (is_done && found != batches().rows.end() && static_cast<size_t>(index) < found->second.size()) {
        found->second[static_cast<size_t>(index)].*field = *value;
    }
    return is_done;
}

}  // namespace

int32_t llama_batch_ext_add(llama_batch_ext *batch, llama_seq_id seq_id) {
    return added(batch, ORIGINAL(llama_batch_ext_add)(batch, seq_id), seq_id);
}

int32_t llama_batch_ext_add_token(llama_batch_ext *batch, llama_seq_id seq_id, llama_token id) {
    return added(batch, ORIGINAL(llama_batch_ext_add_token)(batch, seq_id, id), seq_id, id);
}

int32_t llama_batch_ext_add_embd(llama_batch_ext *batch, llama_seq_id seq_id, llama_embd embd) {
    return added(batch, ORIGINAL(llama_batch_ext_add_embd)(batch, seq_id, embd), seq_id);
}

bool llama_batch_ext_set_pos(llama_batch_ext *batch, int32_t idx, const llama_pos *pos) {
    return changed(ORIGINAL(llama_batch_ext_set_pos)(batch, idx, pos), batch, idx, &Batch::Row::position, pos);
}

bool llama_batch_ext_set_output_logits(llama_batch_ext *batch, int32_t idx, bool value) {
    const bool is_done = ORIGINAL(llama_batch_ext_set_output_logits)(batch, idx, value);
    return changed(is_done, batch, idx, &Batch::Row::wants_logits, &value);
}

void llama_batch_ext_free(llama_batch_ext *batch) {
    {
        const std::lock_guard guard(batches().lock);
        batches().rows.erase(batch);
    }
    ORIGINAL(llama_batch_ext_free)(batch);
}

int32_t llama_process(llama_context *ctx, llama_process_type type, llama_batch_ext *batch) {
    const auto fill = [&](std::vector<Batch::Row> &rows) {
        const std::lock_guard guard(batches().lock);
        rows = batches().rows[batch];
    };
    return announced(ctx, fill, [&] { return ORIGINAL(llama_process)(ctx, type, batch); });
}

#endif
