// What no graph shows: the text that was tokenized, and the tokens that were chosen.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "preload.h"
#include "prompts.h"

struct common_sampler;

namespace {

// Whether this thread has applied a sampler that can overrule the logits, since it began to choose a token.
thread_local bool is_overruled = false;

// A program's own sampler need not have a name.
bool is_named(const llama_sampler *sampler, const char *part) {
    const bool has_name = sampler != nullptr && sampler->iface != nullptr && sampler->iface->name != nullptr;
    const char *name = has_name ? llama_sampler_name(sampler) : nullptr;
    return name != nullptr && std::strstr(name, part) != nullptr;
}

// A budget for reasoning leaves the logits alone until it is spent, and then allows one token.
bool has_overruled(const llama_sampler *sampler, const llama_token_data_array &left) {
    const auto is_allowed = [](const llama_token_data &candidate) { return candidate.logit > -INFINITY; };
    return is_named(sampler, "grammar") || is_named(sampler, "llguidance") ||
           (is_named(sampler, "reasoning-budget") && std::count_if(left.data, left.data + left.size, is_allowed) == 1);
}

// A bias that only bans tokens, as `ignore_eos` does, leaves the choice among the others to the logits.
bool favours(llama_sampler *chain, llama_token token) {
    llama_token_data candidate{token, 0, 0};
    llama_token_data_array candidates{&candidate, 1, -1, false};
    for (int32_t index = 0; llama_sampler *sampler = llama_sampler_chain_get(chain, index); ++index) {
        if (is_named(sampler, "logit-bias")) {
            llama_sampler_apply(sampler, &candidates);
        }
    }
    return candidate.logit > 0;
}

template <typename Sample>
llama_token noted(llama_sampler *chain, const llama_context *context, int32_t index, Sample sample) {
    is_overruled = false;
    const llama_token token = sample();
    const bool is_forced = llmdump_may_dump(LLMDUMP_KIND_RESPONSE) && (is_overruled || favours(chain, token));
    llmdump_llama::tell(context, [&](auto &timeline) { timeline.note_sampled(index, token, is_forced); });
    return token;
}

}  // namespace

int32_t llama_tokenize(const llama_vocab *vocab, const char *text, int32_t text_len, llama_token *tokens,
                       int32_t n_tokens_max, bool add_special, bool parse_special) {
    const int32_t count =
        ORIGINAL(llama_tokenize)(vocab, text, text_len, tokens, n_tokens_max, add_special, parse_special);
    if (count > 0) {
        llmdump_llama::note_tokenized({text, static_cast<size_t>(text_len)}, tokens, static_cast<size_t>(count));
    }
    return count;
}

void llama_sampler_apply(llama_sampler *smpl, llama_token_data_array *cur_p) {
    ORIGINAL(llama_sampler_apply)(smpl, cur_p);
    is_overruled = is_overruled || (llmdump_may_dump(LLMDUMP_KIND_RESPONSE) && has_overruled(smpl, *cur_p));
}

llama_token llama_sampler_sample(llama_sampler *smpl, llama_context *ctx, int32_t idx) {
    return noted(smpl, ctx, idx, [&] { return ORIGINAL(llama_sampler_sample)(smpl, ctx, idx); });
}

// From llama.cpp's `common` library, which has no installed header.
llama_token common_sampler_sample(common_sampler *sampler, llama_context *context, int index, bool grammar_first) {
    auto *const chain_of =
        ORIGINAL_NAMED(llama_sampler *(const common_sampler *), "_Z18common_sampler_getPK14common_sampler");
    auto *const sample =
        ORIGINAL_NAMED(decltype(common_sampler_sample), "_Z21common_sampler_sampleP14common_samplerP13llama_contextib");
    return noted(chain_of(sampler), context, index, [&] { return sample(sampler, context, index, grammar_first); });
}
