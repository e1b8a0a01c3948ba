#include "options.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <set>
#include <sstream>
#include <stdexcept>
#include <utility>

const char *const USAGE = R"(Usage: llmdump-llama MODEL.gguf [OPTION]...
Runs a prompt through llama.cpp, always taking the likeliest token. LLMDUMP_LEVEL=1 switches dumping on.

  --prompt TEXT          the prompt, as it is, with no chat template
  --tokens IDS           the prompt as token ids, such as 504,3575
  --generate N           how many tokens to generate (default: 8)
  --follow IDS           go on with these tokens, whatever the model would choose
  --inner                dump every inner tensor too
  --flash-attn on|off    (default: llama.cpp decides)
  --cache-type TYPE      the type of K and V, such as f16 (the default), f32 or q8_0
  --context N            positions in the cache (default: what the run needs)
  --batch N              the most tokens in a step (default: 512)
  --threads N            (default: 2)
  --gpu-layers N         (default: all)
  --verbose              show llama.cpp's log
  -h, --help             show this text
)";

namespace {

int parse_number(const std::string &option, const std::string &text, int least, int most = INT_MAX) {
    int number = 0;
    const char *end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, number);
    if (parsed.ec != std::errc() || parsed.ptr != end || number < least || number > most) {
        const std::string range = std::to_string(least) + (most == INT_MAX ? " up" : " to " + std::to_string(most));
        throw std::invalid_argument(option + " takes whole numbers from " + range + ", not '" + text + "'");
    }
    return number;
}

// Also as a dump or Python writes them: `{1, 2}` or `[1, 2]`.
std::vector<llama_token> parse_tokens(const std::string &option, std::string text) {
    const auto is_separator = [](char letter) { return std::string_view(",{}[]").find(letter) != std::string::npos; };
    std::replace_if(text.begin(), text.end(), is_separator, ' ');
    std::istringstream words(text);
    std::vector<llama_token> tokens;
    for (std::string word; words >> word;) {
        tokens.push_back(parse_number(option, word, 0));
    }
    return tokens;
}

ggml_type parse_cache_type(const std::string &text) {
    std::string known;
    for (const ggml_type type : {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0}) {
        if (text == ggml_type_name(type)) {
            return type;
        }
        known += std::string(" ") + ggml_type_name(type);
    }
    throw std::invalid_argument("--cache-type takes one of" + known + ", not '" + text + "'");
}

llama_flash_attn_type parse_flash_attention(const std::string &text) {
    if (text != "on" && text != "off") {
        throw std::invalid_argument("--flash-attn takes on or off, not '" + text + "'");
    }
    return text == "on" ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
}

}  // namespace

Options parse_options(const std::vector<std::string> &arguments) {
    Options options;
    llama_context_params &context = options.context_params;
    context.n_ctx = 0;
    context.n_batch = context.n_ubatch = 512;
    context.n_threads = context.n_threads_batch = 2;
    std::set<std::string> given;
    for (auto next = arguments.begin(); next != arguments.end();) {
        const std::string &argument = *next++;
        const std::string option = argument.rfind("--", 0) == 0 ? argument.substr(0, argument.find('=')) : argument;
        bool has_joined_value = option != argument;
        given.insert(option);
        const auto value = [&] {
            if (std::exchange(has_joined_value, false)) {
                return argument.substr(option.size() + 1);
            }
            if (next == arguments.end()) {
                throw std::invalid_argument(option + " needs a value");
            }
            return *next++;
        };
        if (option == "--prompt") {
            options.prompt = value();
        } else if (option == "--tokens") {
            options.tokens = parse_tokens(option, value());
        } else if (option == "--generate") {
            options.generate = parse_number(option, value(), 0);
        } else if (option == "--follow") {
            options.follow = parse_tokens(option, value());
        } else if (option == "--inner") {
            options.inner = true;
        } else if (option == "--flash-attn") {
            context.flash_attn_type = parse_flash_attention(value());
        } else if (option == "--cache-type") {
            context.type_k = context.type_v = parse_cache_type(value());
        } else if (option == "--context") {
            context.n_ctx = static_cast<uint32_t>(parse_number(option, value(), 1));
        } else if (option == "--batch") {
            context.n_batch = context.n_ubatch = static_cast<uint32_t>(parse_number(option, value(), 1));
        } else if (option == "--threads") {
            context.n_threads = context.n_threads_batch = parse_number(option, value(), 1, GGML_MAX_N_THREADS);
        } else if (option == "--gpu-layers") {
            options.model_params.n_gpu_layers = parse_number(option, value(), 0);
        } else if (option == "--verbose") {
            options.verbose = true;
        } else if (option == "--help" || option == "-h") {
            options.help = true;
        } else if (option.rfind('-', 0) == 0 || !options.model.empty()) {
            throw std::invalid_argument("unexpected argument '" + option + "'; see --help");
        } else {
            options.model = option;
        }
        if (has_joined_value) {
            throw std::invalid_argument(option + " takes no value");
        }
    }
    for (const auto &[one, other] : {std::pair{"--prompt", "--tokens"}, std::pair{"--generate", "--follow"}}) {
        if (given.count(one) != 0 && given.count(other) != 0) {
            throw std::invalid_argument(std::string("give ") + one + " or " + other + ", not both");
        }
    }
    if (options.model.empty() && !options.help) {
        throw std::invalid_argument("name a GGUF file; see --help");
    }
    return options;
}
