// The C functions, and the callback that shares a context between the tap and the program's own callback.

#include "llmdump_llama.h"

#ifndef LLMDUMP_DISABLE

#include <exception>

#include "tap.h"

struct llmdump_llama_tap {
    llmdump_llama::Tap tap;
    ggml_backend_sched_eval_callback their_callback;
    void *their_data;
    // The scheduler computes up to the first node that is asked for, so these are about the node that it hands back.
    bool we_asked = false;
    bool they_asked = false;
};

namespace {

bool evaluate(ggml_tensor *node, bool ask, void *user_data) {
    auto &self = *static_cast<llmdump_llama_tap *>(user_data);
    try {
        if (ask) {
            self.we_asked = self.tap.ask(*node);
        } else if (self.we_asked) {
            self.tap.take(*node);
        }
    } catch (const std::exception &) {
        self.we_asked = false;
        self.tap.abandon_graph();
    }
    if (ask) {
        self.they_asked = self.their_callback != nullptr && self.their_callback(node, true, self.their_data);
        return self.we_asked || self.they_asked;
    }
    const bool goes_on = !self.they_asked || self.their_callback(node, false, self.their_data);
    if (!goes_on) {
        self.tap.note_stop();
    }
    return goes_on;
}

}  // namespace

llmdump_llama::Tap &llmdump_llama::tap_of(llmdump_llama_tap &attached) {
    return attached.tap;
}

llmdump_llama_tap *llmdump_llama_attach(llama_context_params *params, const llama_model *model,
                                        const char *model_path) {
    if (params == nullptr) {
        return nullptr;
    }
    return llmdump_llama_attach_to(&params->cb_eval, &params->cb_eval_user_data, model, model_path);
}

llmdump_llama_tap *llmdump_llama_attach_to(ggml_backend_sched_eval_callback *callback, void **user_data,
                                           const llama_model *model, const char *model_path) {
    if (callback == nullptr || user_data == nullptr) {
        return nullptr;
    }
    try {
        auto *tap = new llmdump_llama_tap{llmdump_llama::Tap(model, model_path), *callback, *user_data};
        // Parameters that are used again, for another context, still hold the earlier context's tap.
        if (*callback == evaluate) {
            const auto &earlier = *static_cast<llmdump_llama_tap *>(*user_data);
            tap->their_callback = earlier.their_callback;
            tap->their_data = earlier.their_data;
        }
        *callback = evaluate;
        *user_data = tap;
        return tap;
    } catch (const std::exception &) {
        return nullptr;
    }
}

void llmdump_llama_set_inner(llmdump_llama_tap *tap, bool inner) {
    if (tap != nullptr) {
        tap->tap.inner_requested = inner;
    }
}

void llmdump_llama_set_exact_caches(llmdump_llama_tap *tap, bool exact) {
    if (tap != nullptr) {
        tap->tap.exact_caches = exact;
    }
}

void llmdump_llama_set_paused(llmdump_llama_tap *tap, bool paused) {
    if (tap != nullptr) {
        tap->tap.paused = paused;
    }
}

void llmdump_llama_free(llmdump_llama_tap *tap) {
    delete tap;
}

#endif
