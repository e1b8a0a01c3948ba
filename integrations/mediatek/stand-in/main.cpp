// Runs a Llama model on the CPU, and dumps what MediaTek's sample runner dumps, in its order and through its macros.

#include <llmdump/mtk/dump.h>

#include <exception>
#include <iostream>

#include "buffer.h"
#include "llama.h"
#include "options.h"

namespace {

using Tokens = std::vector<int>;

std::string spelled(const Tokens &tokens) {
    std::string text;
    for (const int token : tokens) {
        text += "<" + std::to_string(token) + ">";
    }
    return text;
}

class Runner {
  public:
    explicit Runner(const Options &options)
        : options_(options), model_(options.text("model")), chunks_(Options::numbers(options.text("layers"))) {
        outputs_.assign(chunks_.size(), Buffer(options.text("dtype")));
        caches_.resize(std::accumulate(chunks_.begin(), chunks_.end(), std::size_t{0}));
        cache_buffers_.assign(2 * caches_.size(), Buffer(options.text("cache_dtype")));
    }

    // The first round only calibrates, as an export would have done.
    void run() {
        const std::vector<std::string> prompts = options_.all("prompt"), texts = options_.all("text");
        for (const bool is_live : {false, true}) {
            is_live_ = is_live;
            for (std::size_t index = 0; index < prompts.size(); ++index) {
                serve(Options::numbers(prompts[index]), texts.at(index));
            }
            for (std::vector<Buffer> *buffers : {&outputs_, &cache_buffers_}) {
                std::for_each(buffers->begin(), buffers->end(), [](Buffer &buffer) { buffer.fix_scale(); });
            }
        }
    }

  private:
    void serve(const Tokens &prompt, const std::string &text) {
        caches_.assign(caches_.size(), Cache());
        if (is_live_) {
            DUMP(PROMPT).fromString("text", text);
            DUMP(PROMPT).fromVector("prompt_tokens", prompt);
            DUMP(PROMPT).fromString("prompt_text", text);
        }
        const int size = options_.number("token_size");
        int token = 0;
        for (auto next = prompt.begin(); next != prompt.end();) {
            const auto left = prompt.end() - next;
            const bool is_short = options_.text("remainder") == "first" ? left % size != 0 : left < size;
            const Tokens piece(next, next + (is_short ? left % size : size));
            next += static_cast<std::ptrdiff_t>(piece.size());
            if (is_live_) {
                SET_DUMP_INDEX(step_++);
                DUMP(INPUTS).fromVector("input_tokens", piece);
                DUMP(INPUTS).fromString("input_string", spelled(piece));
            }
            token = infer(piece, size, false);
        }
        Tokens response;
        respond(token, response);
        for (int count = 0; count < options_.number("decode"); ++count) {
            if (is_live_) {
                SET_DUMP_INDEX(step_++);
            }
            token = infer({token}, options_.number("decode_size"), true);
            if (count + 1 == options_.number("decode") && options_.number("stops") != 0) {
                break;
            }
            for (int accepted = 0; accepted < options_.number("accepted"); ++accepted) {
                respond(token, response);
            }
        }
    }

    void respond(int token, Tokens &response) const {
        response.push_back(token);
        if (is_live_) {
            DUMP(RESPONSE).fromValue("sampled_token", token);
            DUMP(RESPONSE).fromString("sampled_text", spelled({token}));
            DUMP(RESPONSE).fromString("full_response", spelled(response));
        }
    }

    // Gives the likeliest next token. Padding is token 0, and no real token sees it.
    int infer(const Tokens &tokens, std::size_t size, bool is_decoding) {
        const bool pads_left = options_.text("padding") == "left" && caches_.front().keys.empty();
        Rows rows, padding(1, model_.embedding(0));
        for (const int token : tokens) {
            rows.push_back(model_.embedding(token));
        }
        std::size_t layer = 0;
        for (std::size_t chunk = 0; chunk < chunks_.size(); ++chunk) {
            const std::size_t first = layer;
            for (; layer < first + chunks_[chunk]; ++layer) {
                run_layer(layer, rows, is_decoding);
                Cache unseen;
                model_.run_layer(layer, padding, unseen, {});
            }
            if (chunk + 1 == chunks_.size() && options_.text("head") == "last") {
                rows = model_.logits(rows);
                padding = model_.logits(padding);
            }
            round(rows, outputs_[chunk]);
            round(padding, outputs_[chunk]);
            if (is_live_) {
                Rows padded = rows;
                padded.insert(pads_left ? padded.begin() : padded.end(), size - rows.size(), padding.front());
                SET_DUMP_CHUNK_INDEX(chunk);
                dump_output(padded, outputs_[chunk]);
                dump_caches(first, layer - first);
            }
        }
        const Row logits = options_.text("head") == "last" ? rows.back() : model_.logits({rows.back()}).front();
        return static_cast<int>(std::max_element(logits.begin(), logits.end()) - logits.begin());
    }

    void run_layer(std::size_t layer, Rows &rows, bool is_decoding) {
        const bool is_struck = is_live_ && static_cast<int>(layer) == options_.number("fault_layer") &&
                               options_.text("fault_when") != (is_decoding ? "prompt" : "decode");
        const std::string fault = is_struck ? options_.text("fault") : "";
        const Rows input = rows;
        const float factor = fault == "mlp" ? std::stof(options_.text("fault_factor")) : 1;
        model_.run_layer(layer, rows, caches_[layer], {factor, fault == "position"});
        for (Rows *cache : {&caches_[layer].keys, &caches_[layer].values}) {
            Buffer &buffer = cache_buffers_[2 * layer + (cache == &caches_[layer].keys ? 0 : 1)];
            round(*cache, buffer);
        }
        if (fault == "skip") {
            rows = input;
        }
        for (Row &row : rows) {
            if (fault == "scramble") {
                std::reverse(row.begin(), row.end());
            } else if (fault == "zeros") {
                row.assign(row.size(), 0);
            }
        }
    }

    static void round(Rows &rows, Buffer &buffer) {
        for (Row &row : rows) {
            std::for_each(row.begin(), row.end(), [&buffer](float &value) { value = buffer.rounded(value); });
        }
    }

    static void dump_output(const Rows &rows, const Buffer &buffer) {
        std::vector<std::uint8_t> bytes;
        for (const Row &row : rows) {
            std::for_each(row.begin(), row.end(), [&](float value) { buffer.append(value, bytes); });
        }
        DUMP(CHUNK_OUT).fromBinary("output", bytes.data(), bytes.size());
    }

    // All the chunk's keys, and then all its values, each as [outer, cache_size, inner].
    void dump_caches(std::size_t first, std::size_t layers) const {
        const std::size_t length = options_.number("cache_size"), width = model_.kv_heads * model_.head_dim;
        const std::string layout = options_.text("cache_layout");
        const std::size_t inner = layout == "heads" ? model_.head_dim : layout == "positions" ? width : 1;
        for (std::size_t index = 0; index < 2 * layers && SHOULD_DUMP(CACHE); ++index) {
            const std::size_t layer = first + index % layers, which = index / layers;
            Rows entries = which == 0 ? caches_[layer].keys : caches_[layer].values;
            const auto free = options_.text("cache_newest") == "last" ? entries.begin() : entries.end();
            entries.insert(free, length - entries.size(), Row(width));
            std::vector<std::uint8_t> bytes;
            for (std::size_t at = 0; at < length * width; ++at) {
                const float value = entries[at / inner % length][at / inner / length * inner + at % inner];
                cache_buffers_[2 * layer + which].append(value, bytes);
            }
            DUMP(CACHE).fromBinary("cache_" + std::to_string(index), bytes.data(), bytes.size());
        }
    }

    const Options &options_;
    Llama model_;
    std::vector<int> chunks_;
    std::vector<Buffer> outputs_, cache_buffers_;
    std::vector<Cache> caches_;
    bool is_live_ = false;
    std::size_t step_ = 0;
};

}  // namespace

int main(int count, char **words) {
    try {
        const Options options(count, words);
        Runner(options).run();
        return 0;
    } catch (const std::exception &error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
