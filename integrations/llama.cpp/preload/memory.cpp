// Mirrors what the program does to a context's cache between graphs: dropping, moving, copying, saving and restoring.

#include "preload.h"

using llmdump_llama::tell;
using llmdump_llama::Timeline;

void llama_memory_clear(llama_memory_t mem, bool data) {
    ORIGINAL(llama_memory_clear)(mem, data);
    tell(mem, [](Timeline &timeline) { timeline.slots().remove(-1, -1, -1); });
}

bool llama_memory_seq_rm(llama_memory_t mem, llama_seq_id seq_id, llama_pos p0, llama_pos p1) {
    const bool is_done = ORIGINAL(llama_memory_seq_rm)(mem, seq_id, p0, p1);
    if (is_done) {
        tell(mem, [&](Timeline &timeline) { timeline.slots().remove(seq_id, p0, p1); });
    }
    return is_done;
}

void llama_memory_seq_add(llama_memory_t mem, llama_seq_id seq_id, llama_pos p0, llama_pos p1, llama_pos delta) {
    ORIGINAL(llama_memory_seq_add)(mem, seq_id, p0, p1, delta);
    tell(mem, [&](Timeline &timeline) { timeline.slots().move(seq_id, p0, p1, delta); });
}

void llama_memory_seq_div(llama_memory_t mem, llama_seq_id seq_id, llama_pos p0, llama_pos p1, int d) {
    ORIGINAL(llama_memory_seq_div)(mem, seq_id, p0, p1, d);
    tell(mem, [](Timeline &timeline) { timeline.slots().note_unexplained_shift(); });
}

void llama_memory_seq_cp(llama_memory_t mem, llama_seq_id seq_id_src, llama_seq_id seq_id_dst, llama_pos p0,
                         llama_pos p1) {
    ORIGINAL(llama_memory_seq_cp)(mem, seq_id_src, seq_id_dst, p0, p1);
    tell(mem, [&](Timeline &timeline) { timeline.slots().copy(seq_id_src, seq_id_dst, p0, p1); });
}

// The server parks an idle slot's cache in memory, and gives it to whichever slot gets a prompt that begins alike.
size_t llama_state_seq_get_data_ext(llama_context *ctx, uint8_t *dst, size_t size, llama_seq_id seq_id,
                                    llama_state_seq_flags flags) {
    const size_t bytes = ORIGINAL(llama_state_seq_get_data_ext)(ctx, dst, size, seq_id, flags);
    if (flags == 0 && bytes > 0) {
        tell(ctx, [&](Timeline &timeline) { timeline.slots().save(seq_id, dst, bytes); });
    }
    return bytes;
}

size_t llama_state_seq_set_data_ext(llama_context *ctx, const uint8_t *src, size_t size, llama_seq_id dest_seq_id,
                                    llama_state_seq_flags flags) {
    const size_t bytes = ORIGINAL(llama_state_seq_set_data_ext)(ctx, src, size, dest_seq_id, flags);
    // A part is a checkpoint of the tokens that the slot already has.
    if ((flags & LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY) == 0) {
        tell(ctx, [&](Timeline &timeline) { timeline.slots().restore(dest_seq_id, src, flags == 0 ? bytes : 0); });
    }
    return bytes;
}

// What these restore was computed by another process, perhaps with shifts, so no list of tokens is known to explain it.
size_t llama_state_seq_load_file(llama_context *ctx, const char *filepath, llama_seq_id dest_seq_id,
                                 llama_token *tokens_out, size_t n_token_capacity, size_t *n_token_count_out) {
    tell(ctx, [&](Timeline &timeline) { timeline.slots().remove(dest_seq_id, -1, -1); });
    return ORIGINAL(llama_state_seq_load_file)(ctx, filepath, dest_seq_id, tokens_out, n_token_capacity,
                                               n_token_count_out);
}

size_t llama_state_set_data(llama_context *ctx, const uint8_t *src, size_t size) {
    tell(ctx, [](Timeline &timeline) { timeline.slots().remove(-1, -1, -1); });
    return ORIGINAL(llama_state_set_data)(ctx, src, size);
}

// `--prompt-cache`, which is not saved once the context has been shifted.
bool llama_state_load_file(llama_context *ctx, const char *path_session, llama_token *tokens_out,
                           size_t n_token_capacity, size_t *n_token_count_out) {
    const bool is_done =
        ORIGINAL(llama_state_load_file)(ctx, path_session, tokens_out, n_token_capacity, n_token_count_out);
    tell(ctx, [&](Timeline &timeline) {
        timeline.slots().remove(-1, -1, -1);
        if (is_done && llama_n_seq_max(ctx) == 1) {
            timeline.slots()[0].history.append(0, tokens_out, static_cast<int64_t>(*n_token_count_out));
        }
    });
    return is_done;
}
