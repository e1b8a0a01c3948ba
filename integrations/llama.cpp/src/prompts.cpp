#include "prompts.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include "recent.h"
#include "tensors.h"

namespace llmdump_llama {
namespace {

struct Tokenized {
    std::string text;
    std::vector<int32_t> tokens;
};

struct Texts {
    std::mutex lock;
    // The newest first.
    std::deque<Tokenized> recent;
};

// Never destroyed, because other threads may still tokenize as the process exits.
Texts &texts() {
    static auto *const texts = new Texts;
    return *texts;
}

}  // namespace

void note_tokenized(std::string_view text, const int32_t *tokens, size_t count) noexcept {
    // With a position of its own, the question starts no sequence.
    const llmdump_site site = in_step(site_at(LLMDUMP_KIND_PROMPT), {});
    if (!llmdump_wants(&site, "text", LLMDUMP_NUL_TERMINATED)) {
        return;
    }
    try {
        const std::lock_guard guard(texts().lock);
        auto &recent = texts().recent;
        recent.push_front({std::string(text), {tokens, tokens + count}});
        forget_oldest(recent, [](const Tokenized &one) { return one.tokens.size(); });
    } catch (const std::exception &) {
        llmdump_dump(&site, "text, for lack of memory", LLMDUMP_NUL_TERMINATED, LLMDUMP_FORM_TEXT, nullptr);
    }
}

std::optional<std::string> text_tokenized_as(const std::vector<int32_t> &tokens) {
    const std::lock_guard guard(texts().lock);
    const auto &recent = texts().recent;
    const auto found =
        std::find_if(recent.begin(), recent.end(), [&](const auto &one) { return one.tokens == tokens; });
    return found != recent.end() ? std::optional(found->text) : std::nullopt;
}

}  // namespace llmdump_llama
