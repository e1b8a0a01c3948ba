// Dumps the steps of a LiteRT model that add_taps.py has changed. The manual is docs/exported-models.md.
//
// It takes plain memory, so it serves CompiledModel and Interpreter alike. Every function accepts a null tap.

#ifndef LLMDUMP_LITERT_H
#define LLMDUMP_LITERT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// It follows one conversation at a time, on one thread at a time.
typedef struct llmdump_litert_tap llmdump_litert_tap;

#ifndef LLMDUMP_DISABLE

#ifdef __cplusplus
extern "C" {
#endif

llmdump_litert_tap *llmdump_litert_create(void);
void llmdump_litert_free(llmdump_litert_tap *tap);

// Call it after each run of a signature, with dumping off too. `count` leaves out the padding, which follows the
// tokens. It returns whether the outputs are wanted; if not, their buffers need not be locked.
bool llmdump_litert_step(llmdump_litert_tap *tap, const int32_t *tokens, size_t count, int64_t first_position);

// The output `tapped_states`, and its three dimensions.
void llmdump_litert_dump_states(llmdump_litert_tap *tap, const float *states, const int32_t *dimensions);

// The logits of the step's last token, if the signature gives them.
void llmdump_litert_dump_logits(llmdump_litert_tap *tap, const float *logits, size_t vocabulary);

#ifdef __cplusplus
}
#endif

#else

static inline llmdump_litert_tap *llmdump_litert_create(void) { return NULL; }
static inline void llmdump_litert_free(llmdump_litert_tap *tap) { (void)tap; }
static inline bool llmdump_litert_step(llmdump_litert_tap *tap, const int32_t *tokens, size_t count, int64_t first) {
    (void)tap, (void)tokens, (void)count, (void)first;
    return false;
}
static inline void llmdump_litert_dump_states(llmdump_litert_tap *tap, const float *states, const int32_t *dimensions) {
    (void)tap, (void)states, (void)dimensions;
}
static inline void llmdump_litert_dump_logits(llmdump_litert_tap *tap, const float *logits, size_t vocabulary) {
    (void)tap, (void)logits, (void)vocabulary;
}

#endif  // LLMDUMP_DISABLE

#endif  // LLMDUMP_LITERT_H
