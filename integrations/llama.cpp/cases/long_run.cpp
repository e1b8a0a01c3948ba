// Samples a long text with a tap attached. In its last steps, one layer's MLP comes out too strong.
// Before the first of those, it copies the run to HEALTHY_COPY.

#include <llama-cpp.h>
#include <llmdump_llama.h>

#include <array>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr const char *USAGE = "Usage: long-run MODEL.gguf PROMPT TOKENS FAULTY_STEPS LAYER FACTOR HEALTHY_COPY";

struct Fault {
    std::string tensor;
    float factor = 1;
    bool is_on = false;
};

bool plant(ggml_tensor *node, bool is_asking, void *user_data) {
    const Fault &fault = *static_cast<Fault *>(user_data);
    if (is_asking) {
        return fault.is_on && fault.tensor == static_cast<const char *>(node->name);
    }
    std::vector<float> values(static_cast<size_t>(ggml_nelements(node)));
    ggml_backend_tensor_get(node, values.data(), 0, ggml_nbytes(node));
    for (float &value : values) {
        value *= fault.factor;
    }
    ggml_backend_tensor_set(node, values.data(), 0, ggml_nbytes(node));
    return true;
}

// It never ends the text, and is hot enough to stay out of loops.
llama_sampler_ptr new_sampler(const llama_vocab *vocab) {
    const int32_t size = llama_vocab_n_tokens(vocab);
    std::vector<llama_logit_bias> ends;
    for (llama_token token = 0; token < size; ++token) {
        if (llama_vocab_is_eog(vocab, token)) {
            ends.push_back({token, -INFINITY});
        }
    }
    llama_sampler_ptr chain(llama_sampler_chain_init(llama_sampler_chain_default_params()));
    for (llama_sampler *link : {llama_sampler_init_logit_bias(size, static_cast<int32_t>(ends.size()), ends.data()),
                                llama_sampler_init_top_k(40), llama_sampler_init_dist(1)}) {
        llama_sampler_chain_add(chain.get(), link);
    }
    return chain;
}

void copy_run(const std::string &to) {
    std::array<char, LLMDUMP_MAX_PATH> folder{};
    if (llmdump_get_folder(folder.data(), folder.size(), nullptr) != LLMDUMP_OK) {
        throw std::runtime_error("nothing has been dumped");
    }
    std::filesystem::copy(folder.data(), to, std::filesystem::copy_options::recursive);
}

void run(const std::vector<std::string> &arguments) {
    if (arguments.size() != 7) {
        throw std::invalid_argument(USAGE);
    }
    const std::string &prompt = arguments[1];
    const int total = std::stoi(arguments[2]);
    Fault fault{"ffn_out-" + arguments[4], std::stof(arguments[5])};

    llama_backend_init();
    const llama_model_ptr model(llama_model_load_from_file(arguments[0].c_str(), llama_model_default_params()));
    if (!model) {
        throw std::runtime_error("cannot load " + arguments[0]);
    }
    const llama_vocab *vocab = llama_model_get_vocab(model.get());
    const auto length = static_cast<int32_t>(prompt.size());
    std::vector<llama_token> tokens(prompt.size() + 2);
    const int32_t count = llama_tokenize(vocab, prompt.data(), length, tokens.data(), length + 2, true, true);
    tokens.resize(static_cast<size_t>(count));

    llama_context_params params = llama_context_default_params();
    params.n_ctx = params.n_batch = static_cast<uint32_t>(total);
    params.n_threads = params.n_threads_batch = 1;
    params.cb_eval = plant;
    params.cb_eval_user_data = &fault;
    const std::unique_ptr<llmdump_llama_tap, void (*)(llmdump_llama_tap *)> tap(
        llmdump_llama_attach(&params, model.get(), arguments[0].c_str()), llmdump_llama_free);
    const llama_context_ptr context(llama_init_from_model(model.get(), params));
    const llama_sampler_ptr sampler = new_sampler(vocab);

    LLMDUMP_TEXT(LLMDUMP_KIND_PROMPT, "text", prompt.data(), prompt.size());
    for (int end = count; end <= total; ++end) {
        if (!fault.is_on && end > total - std::stoi(arguments[3])) {
            copy_run(arguments[6]);
            fault.is_on = true;
        }
        const llama_batch batch = llama_batch_get_one(tokens.data(), static_cast<int32_t>(tokens.size()));
        if (!context || llama_decode(context.get(), batch) != 0) {
            throw std::runtime_error("cannot decode " + std::to_string(end) + " tokens");
        }
        tokens = {llama_sampler_sample(sampler.get(), context.get(), -1)};
        LLMDUMP_INT(LLMDUMP_KIND_RESPONSE, "sampled_token", tokens[0]);
    }
}

}  // namespace

int main(int argc, char **argv) {
    try {
        run({argv + 1, argv + argc});
        return 0;
    } catch (const std::exception &error) {
        std::cerr << "long-run: " << error.what() << '\n';
        return 2;
    }
}
