// Dumps what a llama.cpp context computes. The manual is docs/llama-cpp.md.
//
//     llmdump_llama_attach(&params, model, NULL);  // before llama_init_from_model(model, params)
//
// Every function that takes a tap accepts null. With -DLLMDUMP_DISABLE they are all empty and inline.

#ifndef LLMDUMP_LLAMA_H
#define LLMDUMP_LLAMA_H

#include <llama.h>
#include <llmdump.h>

// The state of one context's evaluation callback.
typedef struct llmdump_llama_tap llmdump_llama_tap;

#ifndef LLMDUMP_DISABLE

#ifdef __cplusplus
extern "C" {
#endif

// Makes the context that `params` will create dump. A callback that is already in `params` goes on seeing exactly
// the tensors that it asks for. `model` is only read during this call, for the run's facts. `model_path` may be null,
// and is then found from the model's memory mapping. Returns null, with `params` as it was, if memory runs out.
llmdump_llama_tap *llmdump_llama_attach(struct llama_context_params *params, const struct llama_model *model,
                                        const char *model_path);

// The same for the `cb_eval` and `cb_eval_user_data` of any other structure, such as `common_params`. With a null
// `model`, the run lacks the numbers of layers and heads.
llmdump_llama_tap *llmdump_llama_attach_to(ggml_backend_sched_eval_callback *callback, void **user_data,
                                           const struct llama_model *model, const char *model_path);

// Whether to dump every inner tensor too, from the next step on. It starts as `LLMDUMP_LLAMA_INNER` says.
void llmdump_llama_set_inner(llmdump_llama_tap *tap, bool inner);

// Whether a recording reads the whole of each cache at every step. Otherwise it reads the cells that the graph wrote and
// a share of the rest, and stores any other write up to 64 steps late. It starts as `LLMDUMP_LLAMA_EXACT_CACHES` says.
void llmdump_llama_set_exact_caches(llmdump_llama_tap *tap, bool exact);

// While paused, graphs are neither dumped nor counted as steps. It is for warming up.
void llmdump_llama_set_paused(llmdump_llama_tap *tap, bool paused);

// Call it after `llama_free`, or never if the context lasts as long as the process. The parameters that held the tap
// must not be used again.
void llmdump_llama_free(llmdump_llama_tap *tap);

#ifdef __cplusplus
}
#endif

#else

static inline llmdump_llama_tap *llmdump_llama_attach(struct llama_context_params *params,
                                                      const struct llama_model *model, const char *model_path) {
    (void)params, (void)model, (void)model_path;
    return NULL;
}
static inline llmdump_llama_tap *llmdump_llama_attach_to(ggml_backend_sched_eval_callback *callback, void **user_data,
                                                         const struct llama_model *model, const char *model_path) {
    (void)callback, (void)user_data, (void)model, (void)model_path;
    return NULL;
}
static inline void llmdump_llama_set_inner(llmdump_llama_tap *tap, bool inner) { (void)tap, (void)inner; }
static inline void llmdump_llama_set_exact_caches(llmdump_llama_tap *tap, bool exact) { (void)tap, (void)exact; }
static inline void llmdump_llama_set_paused(llmdump_llama_tap *tap, bool paused) { (void)tap, (void)paused; }
static inline void llmdump_llama_free(llmdump_llama_tap *tap) { (void)tap; }

#endif  // LLMDUMP_DISABLE

#endif  // LLMDUMP_LLAMA_H
