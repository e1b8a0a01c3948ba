// The time inside the evaluation callback, as a share of the decode steps that it ran in.
// It takes the options of llmdump-llama; --generate is the number of steps for each row.

#include <llama-cpp.h>
#include <llmdump_llama.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <stdexcept>

#include "options.h"

namespace {

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

struct Stopwatch {
    ggml_backend_sched_eval_callback callback;
    void *user_data;
    Microseconds inside{};
    int calls = 0;
};

bool timed(ggml_tensor *node, bool ask, void *user_data) {
    auto &stopwatch = *static_cast<Stopwatch *>(user_data);
    const auto start = Clock::now();
    const bool answer = stopwatch.callback(node, ask, stopwatch.user_data);
    stopwatch.inside += Clock::now() - start;
    ++stopwatch.calls;
    return answer;
}

// What timing adds to each of a step's thousand calls. The least of several tries, so that too little is taken off.
Microseconds cost_of_timing() {
    Microseconds least = Microseconds::max();
    for (int tries = 0; tries < 20; ++tries) {
        Stopwatch empty{[](ggml_tensor *, bool, void *) { return false; }, nullptr};
        while (empty.calls < 1000) {
            timed(nullptr, true, &empty);
        }
        least = std::min(least, empty.inside / empty.calls);
    }
    return least;
}

struct Row {
    const char *what;
    const char *level;
    const char *format;
    const char *names;
    bool inner;
    const char *target;
};

constexpr Row ROWS[] = {
    {"off", "0", "recording", "*", false, ""},
    {"layer outputs, recording", "1", "recording", "*,-logits", false, "target: under 1%"},
    {"and logits, recording", "1", "recording", "*", false, ""},
    {"and caches, recording", "2", "recording", "*", false, ""},
    {"inner tensors, recording", "1", "recording", "*", true, ""},
    {"outputs and logits, tree", "1", "tree", "*", false, ""},
};

llmdump_status status() {
    llmdump_status status{};
    status.struct_size = sizeof status;
    llmdump_get_status(&status);
    return status;
}

void measure(const Row &row, llama_context *context, Stopwatch &stopwatch, int steps) {
    llmdump_pin(LLMDUMP_SETTING_LEVEL, row.level);
    llmdump_pin(LLMDUMP_SETTING_FORMAT, row.format);
    llmdump_pin(LLMDUMP_SETTING_NAMES, row.names);
    llama_memory_clear(llama_get_memory(context), true);
    const auto step = [&](llama_token token) {
        if (llama_decode(context, llama_batch_get_one(&token, 1)) != 0) {
            throw std::runtime_error("llama_decode failed; is --context above --generate?");
        }
        llama_synchronize(context);
    };
    // The first step opens the run.
    step(0);
    stopwatch.inside = {};
    stopwatch.calls = 0;
    const llmdump_status before = status();
    const auto start = Clock::now();
    for (int done = 0; done < steps; ++done) {
        step(100 + done);
    }
    const Microseconds total = Clock::now() - start;
    stopwatch.inside -= cost_of_timing() * stopwatch.calls;
    const llmdump_status after = status();
    if (after.drops > 0 || (after.level > 0 && after.dumps == before.dumps)) {
        throw std::runtime_error("dumps were lost, so the times mean nothing");
    }
    std::printf("%-26s %6.0f %10.0f %10.0f %7.2f%%  %s\n", row.what,
                static_cast<double>(after.dumps - before.dumps) / steps, stopwatch.inside.count() / steps,
                total.count() / steps, 100 * (stopwatch.inside / total), row.target);
    llmdump_close();
}

void run(const Options &options) {
    const auto ignore = [](auto...) {};
    llama_log_set(ignore, nullptr);
    llmdump_set_log_callback(ignore, nullptr);
    llama_backend_init();
    const llama_model_ptr model(llama_model_load_from_file(options.model.c_str(), options.model_params));
    if (!model) {
        throw std::runtime_error("cannot load the model " + options.model);
    }
    llama_context_params params = options.context_params;
    params.n_ctx = std::max(params.n_ctx, static_cast<uint32_t>(options.generate) + 1);
    llmdump_llama_tap *tap = llmdump_llama_attach(&params, model.get(), nullptr);
    Stopwatch stopwatch{params.cb_eval, params.cb_eval_user_data};
    params.cb_eval = timed;
    params.cb_eval_user_data = &stopwatch;
    llama_context_ptr context(llama_init_from_model(model.get(), params));
    if (!context) {
        throw std::runtime_error("cannot make a context");
    }
    std::printf("%-26s %6s %10s %10s %8s\n", "a decode step", "dumps", "inside, us", "step, us", "share");
    for (const Row &row : ROWS) {
        llmdump_llama_set_inner(tap, row.inner);
        measure(row, context.get(), stopwatch, std::max(options.generate, 1));
    }
    context.reset();
    llmdump_llama_free(tap);
}

}  // namespace

int main(int argc, char **argv) {
    try {
        run(parse_options({argv + 1, argv + argc}));
        return 0;
    } catch (const std::exception &error) {
        (void)std::fprintf(stderr, "benchmark: %s\n", error.what());
        return 1;
    }
}
