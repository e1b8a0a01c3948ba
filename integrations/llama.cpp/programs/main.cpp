// llmdump-llama: generates from a prompt, or follows given tokens, with a tap attached.

#include <llama-cpp.h>
#include <llmdump_llama.h>

#include <algorithm>
#include <iostream>
#include <stdexcept>

#include "options.h"

namespace {

using Tokens = std::vector<llama_token>;

Tokens tokenize(const llama_vocab *vocab, const std::string &text) {
    const auto length = static_cast<int32_t>(text.size());
    Tokens tokens(static_cast<size_t>(-llama_tokenize(vocab, text.data(), length, nullptr, 0, true, true)));
    llama_tokenize(vocab, text.data(), length, tokens.data(), static_cast<int32_t>(tokens.size()), true, true);
    return tokens;
}

std::string text_of(const llama_vocab *vocab, const Tokens &tokens) {
    std::string text;
    for (const llama_token token : tokens) {
        std::string piece(static_cast<size_t>(-llama_token_to_piece(vocab, token, nullptr, 0, 0, true)), '\0');
        llama_token_to_piece(vocab, token, piece.data(), static_cast<int32_t>(piece.size()), 0, true);
        text += piece;
    }
    return text;
}

// A faulty model says anything, escape sequences too.
class Terminal {
public:
    void show(const std::string &text) {
        for (const char letter : text) {
            const auto byte = static_cast<unsigned char>(letter);
            // U+0080 to U+009F are controls too. Their first byte may have come with the last token, so they become ¿.
            if (previous_ == 0xc2 && byte >= 0x80 && byte <= 0x9f) {
                std::cout << '\xbf';
            } else {
                std::cout << ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7f ? '?' : letter);
            }
            previous_ = byte;
        }
        std::cout << std::flush;
    }

private:
    unsigned char previous_ = 0;
};

void check_tokens(const llama_vocab *vocab, const Tokens &tokens) {
    const int32_t size = llama_vocab_n_tokens(vocab);
    for (const llama_token token : tokens) {
        if (token >= size) {
            throw std::invalid_argument("token " + std::to_string(token) + " is outside the model's vocabulary of " +
                                        std::to_string(size));
        }
    }
}

void decode(llama_context *context, Tokens tokens) {
    const size_t most = llama_n_batch(context);
    for (size_t done = 0; done < tokens.size(); done += most) {
        const auto count = static_cast<int32_t>(std::min(most, tokens.size() - done));
        if (const int32_t code = llama_decode(context, llama_batch_get_one(&tokens[done], count)); code != 0) {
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

void generate(llama_context *context, const llama_vocab *vocab, const Tokens &prompt, size_t count,
              const Options &options) {
    const std::optional<Tokens> &follow = options.follow;
    // `text` is what was tokenized. Given tokens need not be how their text would be split.
    const std::string prompt_text = options.tokens ? text_of(vocab, prompt) : options.prompt;
    LLMDUMP_TEXT(LLMDUMP_KIND_PROMPT, options.tokens ? "text_of_tokens" : "text", prompt_text.data(),
                 prompt_text.size());
    Terminal terminal;
    terminal.show(text_of(vocab, prompt));
    decode(context, prompt);
    for (size_t done = 0; done < count; ++done) {
        const llama_token token = follow ? (*follow)[done] : likeliest(context, vocab);
        if (!follow) {
            LLMDUMP_INT(LLMDUMP_KIND_RESPONSE, "sampled_token", token);
            if (llama_vocab_is_eog(vocab, token)) {
                break;
            }
        }
        terminal.show(text_of(vocab, {token}));
        decode(context, {token});
    }
    terminal.show("\n");
}

void log_errors(ggml_log_level level, const char *text, void * /*user_data*/) {
    if (level == GGML_LOG_LEVEL_ERROR) {
        std::cerr << text;
    }
}

void run(const Options &options) {
    if (!options.verbose) {
        llama_log_set(log_errors, nullptr);
    }
    llama_backend_init();
    const llama_model_ptr model(llama_model_load_from_file(options.model.c_str(), options.model_params));
    if (!model) {
        throw std::runtime_error("cannot load the model " + options.model);
    }
    const llama_vocab *vocab = llama_model_get_vocab(model.get());
    const Tokens prompt = options.tokens ? *options.tokens : tokenize(vocab, options.prompt);
    if (prompt.empty()) {
        throw std::invalid_argument("the prompt has no tokens");
    }
    check_tokens(vocab, prompt);
    check_tokens(vocab, options.follow.value_or(Tokens()));
    const size_t count = options.follow ? options.follow->size() : static_cast<size_t>(options.generate);

    llama_context_params params = options.context_params;
    if (params.n_ctx == 0) {
        const auto trained = static_cast<size_t>(llama_model_n_ctx_train(model.get()));
        params.n_ctx = static_cast<uint32_t>(std::min(prompt.size() + count, trained));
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
    generate(context.get(), vocab, prompt, count, options);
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
