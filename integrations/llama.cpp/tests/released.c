// What llmdump_llama.h has promised. A release adds lines here, and changes none. It runs with -DLLMDUMP_DISABLE.

#include <llmdump_llama.h>

#define TYPE(name, ...) _Static_assert(__builtin_types_compatible_p(__typeof__(name), __VA_ARGS__), #name)

TYPE(llmdump_llama_attach,
     llmdump_llama_tap *(struct llama_context_params *, const struct llama_model *, const char *));
TYPE(llmdump_llama_attach_to,
     llmdump_llama_tap *(ggml_backend_sched_eval_callback *, void **, const struct llama_model *, const char *));
TYPE(llmdump_llama_set_inner, void(llmdump_llama_tap *, bool));
TYPE(llmdump_llama_set_exact_caches, void(llmdump_llama_tap *, bool));
TYPE(llmdump_llama_set_paused, void(llmdump_llama_tap *, bool));
TYPE(llmdump_llama_free, void(llmdump_llama_tap *));

int main(void) {
    struct llama_context_params params = {0};
    llmdump_llama_free(llmdump_llama_attach(&params, NULL, NULL));
    return params.cb_eval != NULL;
}
