// The library for LD_PRELOAD stands between a program that was built without llmdump and llama.cpp. Each of its other
// files takes over some of llama.cpp's functions, tells the context's tap, and calls the original.

#pragma once

#include <dlfcn.h>
#include <llmdump_llama.h>

#include <exception>

#include "tap.h"

namespace llmdump_llama {

template <typename Function>
Function *original(const char *name) {
    void *found = dlsym(RTLD_NEXT, name);
    return reinterpret_cast<Function *>(found);
}

// Looked up once, since some are called for each token.
#define ORIGINAL_NAMED(type, name)                                          \
    ([] {                                                                   \
        static auto *const found = llmdump_llama::original<type>(name);     \
        return found;                                                       \
    }())
#define ORIGINAL(function) ORIGINAL_NAMED(decltype(function), #function)

// `owner` is a context or its memory. Null if it has no tap.
Tap *find_tap(const void *owner);

// Lack of memory must not reach the program. The tap then goes on with what the graphs show.
template <typename Tell>
void tell(const void *owner, Tell to_timeline) noexcept {
    if (Tap *tap = find_tap(owner)) {
        try {
            to_timeline(tap->timeline());
        } catch (const std::exception &) {
            tap->abandon_graph();
        }
    }
}

// Leaves out the graphs that a context computes while it lives.
class Pause {
public:
    Pause(const llama_context *context, bool is_wanted)
        : tap_(is_wanted ? find_tap(context) : nullptr), was_paused_(tap_ != nullptr && tap_->paused.exchange(true)) {}
    Pause(const Pause &) = delete;
    Pause &operator=(const Pause &) = delete;
    ~Pause() {
        if (tap_ != nullptr) {
            tap_->paused = was_paused_;
        }
    }

private:
    Tap *tap_;
    bool was_paused_;
};

}  // namespace llmdump_llama
