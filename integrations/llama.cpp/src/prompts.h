// The texts that the program has tokenized lately. Which of them is a prompt, and whose, shows only when a slot holds
// exactly its tokens. Any thread may call these.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace llmdump_llama {

// Keeps nothing while dumping is off.
void note_tokenized(std::string_view text, const int32_t *tokens, size_t count) noexcept;

std::optional<std::string> text_tokenized_as(const std::vector<int32_t> &tokens);

}  // namespace llmdump_llama
