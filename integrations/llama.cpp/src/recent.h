// Bounds what is remembered of a server's earlier requests.
#pragma once

#include <cstddef>
#include <deque>

namespace llmdump_llama {

// Keeps the first of `recent`, which is the newest, and as many more as the limits allow.
template <typename Item, typename CountTokens>
void forget_oldest(std::deque<Item> &recent, CountTokens count_tokens) {
    constexpr size_t most_items = 256;
    constexpr size_t most_tokens = size_t{1} << 20;
    size_t kept = 0;
    for (size_t tokens = 0; kept < recent.size() && kept < most_items && tokens < most_tokens; ++kept) {
        tokens += count_tokens(recent[kept]);
    }
    recent.resize(kept);
}

}  // namespace llmdump_llama
