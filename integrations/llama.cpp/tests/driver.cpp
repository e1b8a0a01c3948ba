// Lets the tests use llama.cpp as a program would: one command a line on stdin, and one answer a line on stdout.
// It takes the options of llmdump-llama.

#include <llama-cpp.h>
#include <llmdump_llama.h>

#include <fstream>
#include <iostream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "options.h"

namespace {

// The callback that the program had before the tap.
struct Watcher {
    std::string name;
    bool goes_on = true;
    std::vector<std::string> seen;
};

bool watch(ggml_tensor *node, bool ask, void *user_data) {
    auto &watcher = *static_cast<Watcher *>(user_data);
    if (ask) {
        return watcher.name == node->name;
    }
    watcher.seen.emplace_back(node->name);
    return watcher.goes_on;
}

// Between the scheduler and the tap, to count the tensors that are asked for, and to stand in for a version of
// llama.cpp that has other names: the first letter of each name that begins with `hidden` is changed.
struct Counter {
    ggml_backend_sched_eval_callback callback;
    void *user_data;
    int asked = 0;
    std::string hidden{};
};

bool count(ggml_tensor *node, bool ask, void *user_data) {
    auto &counter = *static_cast<Counter *>(user_data);
    for (ggml_tensor *tensor : {node, node->src[0], node->src[1], node->view_src}) {
        if (tensor != nullptr && !counter.hidden.empty() && std::string(tensor->name).rfind(counter.hidden, 0) == 0) {
            tensor->name[0] = 'X';
        }
    }
    counter.asked += ask ? 0 : 1;
    return counter.callback(node, ask, counter.user_data);
}

struct Context {
    Counter counter{};
    std::unique_ptr<llmdump_llama_tap, void (*)(llmdump_llama_tap *)> tap{nullptr, llmdump_llama_free};
    llama_context_ptr llama;
};

template <typename Value>
Value next(std::istream &words) {
    Value value{};
    if (!(words >> value)) {
        throw std::invalid_argument("a word is missing");
    }
    return value;
}

void save(const std::string &path, const void *data, size_t bytes) {
    std::ofstream(path, std::ios::binary).write(static_cast<const char *>(data), static_cast<std::streamsize>(bytes));
}

class Driver {
public:
    explicit Driver(const Options &options)
        : options_(options), model_(llama_model_load_from_file(options.model.c_str(), options.model_params)) {
        if (!model_) {
            throw std::runtime_error("cannot load the model");
        }
    }

    std::string obey(const std::string &command, std::istream &words) {
        if (command == "open") {
            open(words);
        } else if (command == "watch") {
            watcher_ = {next<std::string>(words), next<bool>(words), {}};
        } else if (command == "seen") {
            std::string names;
            for (const std::string &name : std::exchange(watcher_.seen, {})) {
                names += name + ' ';
            }
            return names;
        } else if (command == "prompt") {
            llmdump_dump_text(LLMDUMP_KIND_PROMPT, "text", next<std::string>(words).c_str(), LLMDUMP_NUL_TERMINATED);
        } else {
            return obey_in(contexts_.at(next<int>(words)), command, words);
        }
        return "";
    }

private:
    // open ID TAPPED SEQUENCES SHARE-A-CACHE
    void open(std::istream &words) {
        Context &context = contexts_[next<int>(words)];
        llama_context_params params = options_.context_params;
        if (!watcher_.name.empty()) {
            params.cb_eval = watch;
            params.cb_eval_user_data = &watcher_;
        }
        if (next<bool>(words)) {
            context.tap.reset(llmdump_llama_attach(&params, model_.get(), nullptr));
            context.counter = {params.cb_eval, params.cb_eval_user_data};
            params.cb_eval = count;
            params.cb_eval_user_data = &context.counter;
        }
        params.n_seq_max = next<uint32_t>(words);
        params.kv_unified = next<bool>(words);
        context.llama.reset(llama_init_from_model(model_.get(), params));
        if (!context.llama) {
            throw std::runtime_error("cannot make a context");
        }
    }

    std::string obey_in(Context &context, const std::string &command, std::istream &words) {
        llama_context *llama = context.llama.get();
        if (command == "decode") {
            decode(llama, words);
            return std::to_string(std::exchange(context.counter.asked, 0));
        }
        if (command == "logits") {
            const auto size = static_cast<size_t>(llama_vocab_n_tokens(llama_model_get_vocab(model_.get())));
            const float *logits = llama_get_logits_ith(llama, next<int>(words));
            save(next<std::string>(words), logits, size * sizeof *logits);
        } else if (command == "state") {
            const auto sequence = next<int>(words);
            std::vector<uint8_t> state(llama_state_seq_get_size(llama, sequence));
            save(next<std::string>(words), state.data(),
                 llama_state_seq_get_data(llama, state.data(), state.size(), sequence));
        } else if (command == "remove") {
            const auto from = next<int>(words);
            llama_memory_seq_rm(llama_get_memory(llama), -1, from, next<int>(words));
        } else if (command == "shift") {
            const auto from = next<int>(words);
            llama_memory_seq_add(llama_get_memory(llama), 0, from, -1, next<int>(words));
        } else if (command == "hide") {
            context.counter.hidden = next<std::string>(words);
        } else if (command == "inner") {
            llmdump_llama_set_inner(context.tap.get(), next<bool>(words));
        } else if (command == "pause") {
            llmdump_llama_set_paused(context.tap.get(), next<bool>(words));
        } else {
            throw std::invalid_argument("unknown command " + command);
        }
        return "";
    }

    // decode ID EMBEDDINGS-FILE|- (TOKEN POSITION SEQUENCE WANTS-LOGITS)...
    void decode(llama_context *llama, std::istream &words) const {
        const auto embeddings = next<std::string>(words);
        const int32_t width = embeddings == "-" ? 0 : llama_model_n_embd(model_.get());
        llama_batch batch = llama_batch_init(static_cast<int32_t>(llama_n_batch(llama)), width, 1);
        for (llama_token token = 0; words >> token; ++batch.n_tokens) {
            if (width == 0) {
                batch.token[batch.n_tokens] = token;
            }
            batch.pos[batch.n_tokens] = next<int>(words);
            batch.n_seq_id[batch.n_tokens] = 1;
            batch.seq_id[batch.n_tokens][0] = next<int>(words);
            batch.logits[batch.n_tokens] = next<bool>(words) ? 1 : 0;
        }
        if (width > 0) {
            std::ifstream(embeddings, std::ios::binary)
                .read(reinterpret_cast<char *>(batch.embd), std::streamsize{sizeof(float)} * width * batch.n_tokens);
        }
        const int32_t code = llama_decode(llama, batch);
        llama_batch_free(batch);
        if (code != 0) {
            throw std::runtime_error("llama_decode gave " + std::to_string(code));
        }
    }

    Options options_;
    llama_model_ptr model_;
    Watcher watcher_;
    std::map<int, Context> contexts_;
};

}  // namespace

int main(int argc, char **argv) {
    try {
        llama_backend_init();
        Driver driver(parse_options({argv + 1, argv + argc}));
        for (std::string line; std::getline(std::cin, line);) {
            std::istringstream words(line);
            std::cout << driver.obey(next<std::string>(words), words) << '\n' << std::flush;
        }
        return 0;
    } catch (const std::exception &error) {
        std::cerr << "driver: " << error.what() << '\n';
        return 1;
    }
}
