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

  --prompt TEXT          the prompt, as it is
  --chat                 put the prompt into the model's chat template, as the user's message
  --chat-template NAME   the same with one of llama.cpp's templates, such as chatml
  --system TEXT          the same, after this system message
  --tokens IDS           the prompt as token ids, such as 504,3575
  --generate N           how many tokens to generate (default: 8)
  --follow IDS           go on with these tokens, whatever the model would choose
  --replay RUN           take the tokens and the steps of that run
  --sequence N           which of its prompts (default: the last)
  --override-kv K=T:V    change a setting of the file, such as llama.rope.freq_base=float:10000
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

// As llama.cpp's own programs take it.
llama_model_kv_override parse_override(const std::string &text) {
    llama_model_kv_override result{};
    const size_t equals = text.find('=');
    const size_t colon = text.find(':', equals);
    bool is_read = equals > 0 && equals < sizeof result.key && colon != std::string::npos;
    if (is_read) {
        text.copy(result.key, equals);
        const std::string type = text.substr(equals + 1, colon - equals - 1);
        const std::string value = text.substr(colon + 1);
        std::istringstream words(value);
        if (type == "int") {
            result.tag = LLAMA_KV_OVERRIDE_TYPE_INT;
            is_read = words >> result.val_i64 && words.eof();
        } else if (type == "float") {
            result.tag = LLAMA_KV_OVERRIDE_TYPE_FLOAT;
            is_read = words >> result.val_f64 && words.eof();
        } else if (type == "bool") {
            result.tag = LLAMA_KV_OVERRIDE_TYPE_BOOL;
            result.val_bool = value == "true";
            is_read = result.val_bool || value == "false";
        } else {
            result.tag = LLAMA_KV_OVERRIDE_TYPE_STR;
            is_read = type == "str" && value.copy(result.val_str, sizeof result.val_str - 1) == value.size();
        }
    }
    if (!is_read) {
        throw std::invalid_argument("--override-kv takes KEY=TYPE:VALUE, where TYPE is int, float, bool or str and "
                                    "neither text is over 127 bytes, not '" + text + "'");
    }
    return result;
}

ggml_type parse_cache_type(const std::string &text) {
    // By name, since older versions lack the last.
    const std::set<std::string> names{"f32", "f16", "bf16", "q8_0", "q4_0", "f8_e4m3"};
    std::string known;
    for (int id = 0; id < GGML_TYPE_COUNT; ++id) {
        const char *name = ggml_type_name(static_cast<ggml_type>(id));
        if (name == nullptr || names.count(name) == 0) {
            continue;
        }
        if (text == name) {
            return static_cast<ggml_type>(id);
        }
        known += std::string(" ") + name;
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

std::vector<int32_t> parse_list(const std::string &source, std::string text, int least) {
    const auto is_separator = [](char letter) { return std::string_view(",{}[]").find(letter) != std::string::npos; };
    std::replace_if(text.begin(), text.end(), is_separator, ' ');
    std::istringstream words(text.substr(text.rfind("\xef\xbb\xbf", 0) == 0 ? 3 : 0));
    std::vector<int32_t> numbers;
    for (std::string word; words >> word;) {
        numbers.push_back(parse_number(source, word, least));
    }
    return numbers;
}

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
            options.tokens = parse_list(option, value());
        } else if (option == "--generate") {
            options.generate = parse_number(option, value(), 0);
        } else if (option == "--follow") {
            options.follow = parse_list(option, value());
        } else if (option == "--replay") {
            options.replay = value();
        } else if (option == "--sequence") {
            options.sequence = parse_number(option, value(), 0);
        } else if (option == "--chat") {
            options.chat = true;
        } else if (option == "--chat-template") {
            options.chat_template = value();
        } else if (option == "--system") {
            options.system = value();
        } else if (option == "--override-kv") {
            options.overrides.push_back(parse_override(value()));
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
    const auto exclude = [&](const char *one, std::initializer_list<const char *> others) {
        for (const char *other : others) {
            if (given.count(one) != 0 && given.count(other) != 0) {
                throw std::invalid_argument(std::string("give ") + other + " or " + one + ", not both");
            }
        }
    };
    exclude("--tokens", {"--prompt", "--chat", "--chat-template", "--system"});
    exclude("--follow", {"--generate"});
    exclude("--replay", {"--prompt", "--tokens", "--generate", "--follow", "--chat", "--chat-template", "--system"});
    if (options.sequence && !options.replay) {
        throw std::invalid_argument("--sequence needs --replay");
    }
    options.chat = options.chat || options.chat_template || options.system;
    options.has_batch = given.count("--batch") != 0;
    if (options.model.empty() && !options.help) {
        throw std::invalid_argument("name a GGUF file; see --help");
    }
    return options;
}
