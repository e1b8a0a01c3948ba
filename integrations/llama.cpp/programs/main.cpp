// llmdump-llama: generates from a prompt, or follows given tokens or a run, with a tap attached.

#include <llama-cpp.h>
#include <llmdump_llama.h>

#include <algorithm>
#include <iostream>
#include <set>
#include <stdexcept>

#include "options.h"
#include "replay.h"
#include "text.h"

namespace {

void check_tokens(const llama_vocab *vocab, const Tokens &tokens) {
    const int32_t size = llama_vocab_n_tokens(vocab);
    for (const llama_token token : tokens) {
        if (token >= size) {
            throw std::invalid_argument("token " + std::to_string(token) + " is outside the model's vocabulary of " +
                                        std::to_string(size));
        }
    }
}

Script script_for(const llama_model *model, const Options &options) {
    const llama_vocab *vocab = llama_model_get_vocab(model);
    const std::string text =
        options.chat ? as_chat(model, options.chat_template, options.system, options.prompt) : options.prompt;
    const Tokens prompt = options.tokens ? *options.tokens : tokenize(vocab, text);
    if (prompt.empty()) {
        throw std::invalid_argument("the prompt has no tokens");
    }
    check_tokens(vocab, prompt);
    Script script{{{0, prompt}}, {{"text", text_of(vocab, prompt)}}};
    const std::string spelled = script.texts["text"];
    if (!options.tokens && spelled != text) {
        script.texts["prompt_text"] = text;
    } else if (options.tokens && tokenize(vocab, spelled) != prompt) {
        // Tells `diagnose` that the text was not tokenized, and need not be split as the tokens are.
        script.texts["text_of_tokens"] = spelled;
    }
    for (const llama_token token : options.follow.value_or(Tokens())) {
        script.steps.push_back({static_cast<llama_pos>(prompt.size() + script.steps.size() - 1), {token}});
    }
    return script;
}

// Drops what the cache has from the step's position on, as after a rejected draft.
void make_room(llama_memory_t memory, const Script::Step &step) {
    bool is_done = step.shifts.empty() || llama_memory_can_shift(memory);
    for (const Script::Shift &shift : is_done ? step.shifts : std::vector<Script::Shift>()) {
        is_done = llama_memory_seq_rm(memory, 0, shift.first + shift.delta, shift.first) && is_done;
        llama_memory_seq_add(memory, 0, shift.first, shift.end, shift.delta);
    }
    if (!is_done || (llama_memory_seq_pos_max(memory, 0) >= step.position &&
                     !llama_memory_seq_rm(memory, 0, step.position, -1))) {
        throw std::runtime_error("this model's cache cannot go back to position " + std::to_string(step.position));
    }
}

void decode(llama_context *context, Script::Step step) {
    make_room(llama_get_memory(context), step);
    const size_t size = step.tokens.size();
    std::vector<int8_t> wants_logits(size);
    std::fill_n(wants_logits.rbegin(), std::min(step.outputs, size), 1);
    for (size_t done = 0, count = 0; done < size; done += count) {
        count = std::min<size_t>(llama_n_batch(context), size - done);
        llama_batch batch = llama_batch_get_one(&step.tokens[done], static_cast<int32_t>(count));
        batch.logits = step.outputs > 1 ? &wants_logits[done] : nullptr;
        if (const int32_t code = llama_decode(context, batch); code != 0) {
            throw std::runtime_error(code == 1 ? "the context is full; raise --context"
                                               : "llama_decode failed with code " + std::to_string(code));
        }
    }
}

llama_token likeliest(llama_context *context, const llama_vocab *vocab) {
    const float *logits = llama_get_logits_ith(context, -1);
    if (logits == nullptr) {
        throw std::runtime_error("this model gives no logits");
    }
    return static_cast<llama_token>(std::max_element(logits, logits + llama_vocab_n_tokens(vocab)) - logits);
}

void play(llama_context *context, const llama_vocab *vocab, const Script &script, int to_generate) {
    for (const auto &[name, text] : script.texts) {
        LLMDUMP_TEXT(LLMDUMP_KIND_PROMPT, name.c_str(), text.data(), text.size());
    }
    Terminal terminal;
    llama_pos end = 0;
    const auto take = [&](const Script::Step &step) {
        terminal.show(text_of(vocab, step.tokens));
        decode(context, step);
        end = step.position + static_cast<llama_pos>(step.tokens.size());
    };
    std::for_each(script.steps.begin(), script.steps.end(), take);
    for (int done = 0; done < to_generate; ++done) {
        const llama_token token = likeliest(context, vocab);
        LLMDUMP_INT(LLMDUMP_KIND_RESPONSE, "sampled_token", token);
        if (llama_vocab_is_eog(vocab, token)) {
            break;
        }
        take({end, {token}});
    }
    terminal.show("\n");
}

struct Log {
    bool is_verbose;
    // llama.cpp passes over a misspelt key or a wrong type, and only its log shows which it took.
    std::set<std::string> unused_overrides;
};

void write_log(ggml_log_level level, const char *text, void *user_data) {
    Log &log = *static_cast<Log *>(user_data);
    if (const std::string line = text; line.find("Using metadata override") != std::string::npos) {
        const size_t start = line.find('\'') + 1;
        log.unused_overrides.erase(line.substr(start, line.find('\'', start) - start));
    }
    if (log.is_verbose || level == GGML_LOG_LEVEL_ERROR) {
        std::cerr << text;
    }
}

llama_model_ptr load(const Options &options) {
    static Log log{options.verbose, {}};
    std::vector<llama_model_kv_override> overrides = options.overrides;
    for (const llama_model_kv_override &each : overrides) {
        log.unused_overrides.insert(each.key);
    }
    // An empty key ends the list.
    overrides.emplace_back();
    llama_model_params params = options.model_params;
    params.kv_overrides = overrides.data();
    llama_log_set(write_log, &log);
    llama_backend_init();
    llama_model_ptr model(llama_model_load_from_file(options.model.c_str(), params));
    if (!model) {
        throw std::runtime_error("cannot load the model " + options.model);
    }
    if (!log.unused_overrides.empty()) {
        throw std::invalid_argument("llama.cpp did not use --override-kv " + *log.unused_overrides.begin() +
                                    "; check the key and its type");
    }
    return model;
}

void run(const Options &options) {
    // Before anything is dumped, which may move that very run away.
    const std::optional<Script> replayed =
        options.replay ? std::optional(read_script(*options.replay, options.sequence)) : std::nullopt;
    const llama_model_ptr model = load(options);
    const llama_vocab *vocab = llama_model_get_vocab(model.get());
    const Script script = replayed ? *replayed : script_for(model.get(), options);
    const int to_generate = options.follow || replayed ? 0 : options.generate;

    llama_context_params params = options.context_params;
    size_t positions = 0;
    for (const Script::Step &step : script.steps) {
        check_tokens(vocab, step.tokens);
        positions = std::max(positions, static_cast<size_t>(step.position) + step.tokens.size());
        if (replayed && !options.has_batch) {
            params.n_batch = params.n_ubatch = std::max(params.n_batch, static_cast<uint32_t>(step.tokens.size()));
        }
    }
    if (params.n_ctx == 0) {
        const auto trained = static_cast<size_t>(llama_model_n_ctx_train(model.get()));
        params.n_ctx = static_cast<uint32_t>(std::min(positions + static_cast<size_t>(to_generate), trained));
    }
    const std::unique_ptr<llmdump_llama_tap, void (*)(llmdump_llama_tap *)> tap(
        llmdump_llama_attach(&params, model.get(), options.model.c_str()), llmdump_llama_free);
    if (options.inner) {
        llmdump_llama_set_inner(tap.get(), true);
    }
    const llama_context_ptr context(llama_init_from_model(model.get(), params));
    if (!context) {
        throw std::runtime_error("llama.cpp cannot make a context with these options");
    }
    play(context.get(), vocab, script, to_generate);
}

}  // namespace

int main(int argc, char **argv) {
    try {
        const Options options = parse_options({argv + 1, argv + argc});
        if (options.help) {
            std::cout << USAGE;
        } else {
            run(options);
        }
        return 0;
    } catch (const std::exception &error) {
        std::cerr << "llmdump-llama: " << error.what() << '\n';
        return 2;
    }
}
