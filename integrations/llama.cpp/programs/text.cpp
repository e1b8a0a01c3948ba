#include "text.h"

#include <iostream>
#include <stdexcept>

namespace {

bool has_tokenizer(const llama_vocab *vocab) {
    return llama_vocab_type(vocab) != LLAMA_VOCAB_TYPE_NONE;
}

std::string known_templates() {
    std::vector<const char *> names(static_cast<size_t>(llama_chat_builtin_templates(nullptr, 0)));
    llama_chat_builtin_templates(names.data(), names.size());
    std::string text;
    for (const char *name : names) {
        text += std::string(" ") + name;
    }
    return text;
}

}  // namespace

Tokens tokenize(const llama_vocab *vocab, const std::string &text) {
    if (!has_tokenizer(vocab)) {
        return {};
    }
    const auto length = static_cast<int32_t>(text.size());
    Tokens tokens(static_cast<size_t>(-llama_tokenize(vocab, text.data(), length, nullptr, 0, true, true)));
    llama_tokenize(vocab, text.data(), length, tokens.data(), static_cast<int32_t>(tokens.size()), true, true);
    return tokens;
}

std::string text_of(const llama_vocab *vocab, const Tokens &tokens) {
    std::string text;
    if (!has_tokenizer(vocab)) {
        return text;
    }
    for (const llama_token token : tokens) {
        std::string piece(static_cast<size_t>(-llama_token_to_piece(vocab, token, nullptr, 0, 0, true)), '\0');
        llama_token_to_piece(vocab, token, piece.data(), static_cast<int32_t>(piece.size()), 0, true);
        text += piece;
    }
    return text;
}

std::string as_chat(const llama_model *model, const std::optional<std::string> &name,
                    const std::optional<std::string> &system, const std::string &message) {
    const char *pattern = name ? name->c_str() : llama_model_chat_template(model, nullptr);
    std::vector<llama_chat_message> chat{{"user", message.c_str()}};
    if (system) {
        chat.insert(chat.begin(), {"system", system->c_str()});
    }
    const int32_t size =
        pattern != nullptr ? llama_chat_apply_template(pattern, chat.data(), chat.size(), true, nullptr, 0) : -1;
    if (size < 0) {
        const std::string problem = pattern == nullptr ? "the model has no chat template"
                                    : name             ? "llama.cpp has no chat template '" + *name + "'"
                                                       : "llama.cpp does not know the model's chat template";
        throw std::invalid_argument(problem + "; give --chat-template one of" + known_templates());
    }
    std::string text(static_cast<size_t>(size), '\0');
    llama_chat_apply_template(pattern, chat.data(), chat.size(), true, text.data(), size);
    return text;
}

void Terminal::show(const std::string &text) {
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
