// What an app's JNI code would do: load a model, attach a tap, and compute.

#include <llmdump_llama.h>

// 0 if the token was computed.
int app_decode(const char *model_path, llama_token token) {
    llama_backend_init();
    struct llama_model *model = llama_model_load_from_file(model_path, llama_model_default_params());
    if (model == NULL) {
        return -1;
    }
    struct llama_context_params params = llama_context_default_params();
    params.n_threads = params.n_threads_batch = 1;
    llmdump_llama_tap *tap = llmdump_llama_attach(&params, model, model_path);
    struct llama_context *context = llama_init_from_model(model, params);
    const int result = context != NULL ? llama_decode(context, llama_batch_get_one(&token, 1)) : -1;
    llama_free(context);
    llmdump_llama_free(tap);
    llama_model_free(model);
    return result;
}
