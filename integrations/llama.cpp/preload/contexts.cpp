// Attaches a tap to each context.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "preload.h"

namespace {

struct Registry {
    std::mutex lock;
    std::map<const llama_model *, std::string> paths;
    // By the context, and by its memory.
    std::map<const void *, llmdump_llama_tap *> taps;
};

// Never destroyed, because programs free their contexts in static destructors.
Registry &registry() {
    static auto *const registry = new Registry;
    return *registry;
}

// Parameters are passed by value, and their layout changes from week to week, so they could not even be passed on.
bool is_same_version() {
    if (std::strcmp(ggml_commit(), LLMDUMP_GGML_COMMIT) == 0) {
        return true;
    }
    (void)std::fprintf(stderr,
                       "llmdump: the preloaded library was built for llama.cpp %s, and this program uses %s; "
                       "build it again against this one\n",
                       LLMDUMP_GGML_COMMIT, ggml_commit());
    return false;
}

}  // namespace

llmdump_llama::Tap *llmdump_llama::find_tap(const void *owner) {
    const std::lock_guard guard(registry().lock);
    const auto found = registry().taps.find(owner);
    return owner != nullptr && found != registry().taps.end() && found->second != nullptr ? &tap_of(*found->second)
                                                                                          : nullptr;
}

llama_model *llama_model_load_from_file(const char *path_model, llama_model_params params) {
    llama_model *model = is_same_version() ? ORIGINAL(llama_model_load_from_file)(path_model, params) : nullptr;
    if (model != nullptr) {
        const std::lock_guard guard(registry().lock);
        registry().paths[model] = path_model;
    }
    return model;
}

void llama_model_free(llama_model *model) {
    {
        const std::lock_guard guard(registry().lock);
        registry().paths.erase(model);
    }
    ORIGINAL(llama_model_free)(model);
}

llama_context *llama_init_from_model(llama_model *model, llama_context_params params) {
    if (!is_same_version()) {
        return nullptr;
    }
    std::unique_lock guard(registry().lock);
    const auto path = registry().paths.find(model);
    llmdump_llama_tap *tap =
        llmdump_llama_attach(&params, model, path != registry().paths.end() ? path->second.c_str() : nullptr);
    guard.unlock();

    llama_context *context = ORIGINAL(llama_init_from_model)(model, params);
    if (context == nullptr) {
        llmdump_llama_free(tap);
        return nullptr;
    }
    guard.lock();
    registry().taps[context] = registry().taps[llama_get_memory(context)] = tap;
    return context;
}

void llama_free(llama_context *ctx) {
    std::unique_lock guard(registry().lock);
    const auto entry = registry().taps.extract(ctx);
    if (entry) {
        registry().taps.erase(llama_get_memory(ctx));
    }
    guard.unlock();
    ORIGINAL(llama_free)(ctx);
    llmdump_llama_free(entry ? entry.mapped() : nullptr);
}

// Newer versions lack it, and so never call it.
extern "C" void llama_set_warmup(llama_context *ctx, bool warmup) {
    if (llmdump_llama::Tap *tap = llmdump_llama::find_tap(ctx)) {
        tap->paused = warmup;
    }
    ORIGINAL(llama_set_warmup)(ctx, warmup);
}

// From llama.cpp's `common` library, which has no installed header. The server calls it as it starts, and it decodes
// two made-up tokens. Its result is an enum.
int common_context_can_seq_rm(llama_context *context) {
    const llmdump_llama::Pause pause(context, true);
    return ORIGINAL_NAMED(int(llama_context *), "_Z25common_context_can_seq_rmP13llama_context")(context);
}
