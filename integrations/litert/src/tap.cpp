#include <llmdump_litert.h>

#include <new>

#include "recorder.h"

struct llmdump_litert_tap {
    llmdump_taps::Recorder recorder{"litert", ""};
    llmdump_taps::Step step;
};

llmdump_litert_tap *llmdump_litert_create(void) {
    return new (std::nothrow) llmdump_litert_tap;
}

void llmdump_litert_free(llmdump_litert_tap *tap) {
    delete tap;
}

bool llmdump_litert_step(llmdump_litert_tap *tap, const int32_t *tokens, size_t count, int64_t first_position) {
    if (tap == nullptr) {
        return false;
    }
    tap->step = tap->recorder.begin(tokens, static_cast<int64_t>(count), first_position);
    return tap->step.is_wanted();
}

void llmdump_litert_dump_states(llmdump_litert_tap *tap, const float *states, const int32_t *dimensions) {
    if (tap == nullptr || states == nullptr || dimensions == nullptr) {
        return;
    }
    const int64_t rows = dimensions[1];
    const int64_t width = dimensions[2];
    for (int64_t index = 0; index < dimensions[0]; ++index) {
        tap->step.dump_state(index, {LLMDUMP_DTYPE_F32, states + index * rows * width, rows, width});
    }
}

void llmdump_litert_dump_logits(llmdump_litert_tap *tap, const float *logits, size_t vocabulary) {
    if (tap != nullptr && logits != nullptr) {
        tap->step.dump_logits({LLMDUMP_DTYPE_F32, logits, 1, static_cast<int64_t>(vocabulary)});
    }
}
