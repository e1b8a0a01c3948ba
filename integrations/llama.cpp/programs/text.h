// Between text and tokens, and from text to the terminal.

#pragma once

#include <llama.h>

#include <optional>
#include <string>
#include <vector>

using Tokens = std::vector<llama_token>;

Tokens tokenize(const llama_vocab *vocab, const std::string &text);

// Empty if the model has no tokenizer.
std::string text_of(const llama_vocab *vocab, const Tokens &tokens);

// A chat that ends where the answer begins, in llama.cpp's template of that `name`, or else in the model's.
std::string as_chat(const llama_model *model, const std::optional<std::string> &name,
                    const std::optional<std::string> &system, const std::string &message);

// A faulty model says anything, escape sequences too.
class Terminal {
public:
    void show(const std::string &text);

private:
    unsigned char previous_ = 0;
};
