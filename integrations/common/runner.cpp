// A small app for each runtime: it continues a prompt with the likeliest tokens, or times a model against another.

#include "runner.h"

#include <getopt.h>
#include <llmdump.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace {

using llmdump_taps::Decoder;
using llmdump_taps::load_decoder;

constexpr const char *usage = R"(MODEL --tokens ID,ID,... [OPTION]...
  --text TEXT       the text that the tokens were made from, to be dumped as the prompt
  --generate N      how many tokens to feed after the prompt (default: 4)
  --logits FILE     writes each step's last logits there, as f32
  --against MODEL   instead, prints the CPU time of a step over that of this other model
)";
// For the benchmark: how often it loads the models, and how many conversations it has each time.
constexpr int rounds = 8;
constexpr int passes = 16;

struct Options {
    std::string model, text, logits, against;
    std::vector<int32_t> tokens;
    int32_t generate = 4;
};

int32_t parse_count(const std::string &text) {
    int32_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size() || number < 0) {
        throw std::invalid_argument("\"" + text + "\" is no whole number from 0 up");
    }
    return number;
}

Options parse(int count, char **arguments) {
    const std::array<option, 6> known{{{"tokens", required_argument, nullptr, 'i'},
                                       {"text", required_argument, nullptr, 't'},
                                       {"generate", required_argument, nullptr, 'g'},
                                       {"logits", required_argument, nullptr, 'l'},
                                       {"against", required_argument, nullptr, 'a'}}};
    Options options;
    int letter = 0;
    while ((letter = getopt_long(count, arguments, "", known.data(), nullptr)) != -1 && letter != '?') {
        if (letter == 'i') {
            std::istringstream list(optarg);
            for (std::string token; std::getline(list, token, ',');) {
                options.tokens.push_back(parse_count(token));
            }
        } else if (letter == 'g') {
            options.generate = parse_count(optarg);
        } else {
            (letter == 't' ? options.text : letter == 'l' ? options.logits : options.against) = optarg;
        }
    }
    if (letter == '?' || optind + 1 != count || options.tokens.empty()) {
        throw std::invalid_argument(std::string("give ") + usage);
    }
    options.model = arguments[optind];
    return options;
}

// A prompt and its continuation, one step at a time.
class Conversation {
public:
    Conversation(Decoder &decoder, std::vector<int32_t> prompt) : decoder_(decoder), next_(std::move(prompt)) {}

    // Returns the CPU time that the model took.
    double step() {
        const double started = cpu_seconds();
        decoder_.feed(next_, position_, logits_);
        const double taken = cpu_seconds() - started;
        position_ += static_cast<int64_t>(next_.size());
        next_ = {static_cast<int32_t>(std::max_element(logits_.begin(), logits_.end()) - logits_.begin())};
        return taken;
    }

    int32_t chosen() const { return next_.front(); }
    const std::vector<float> &logits() const { return logits_; }

private:
    static double cpu_seconds() {
        timespec now{};
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
        return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
    }

    Decoder &decoder_;
    std::vector<int32_t> next_;
    int64_t position_ = 0;
    std::vector<float> logits_;
};

void generate(const Options &options) {
    const auto decoder = load_decoder(options.model);
    llmdump_set_model(options.model.c_str());
    if (!options.text.empty()) {
        LLMDUMP(llmdump::Kind::Prompt, "text", options.text);
    }
    std::ofstream file(options.logits.empty() ? "/dev/null" : options.logits, std::ios::binary);
    Conversation conversation(*decoder, options.tokens);
    for (int64_t step = 0; step <= options.generate; ++step) {
        conversation.step();
        LLMDUMP(llmdump::Kind::Response, "sampled_token", conversation.chosen());
        std::printf("%d%c", conversation.chosen(), step < options.generate ? ',' : '\n');
        const auto &logits = conversation.logits();
        file.write(reinterpret_cast<const char *>(logits.data()), static_cast<std::streamsize>(logits.size() * 4));
    }
    if (!file.flush()) {
        throw std::runtime_error("cannot write " + options.logits);
    }
}

void print_median(const char *phase, std::vector<double> &ratios) {
    if (!ratios.empty()) {
        std::sort(ratios.begin(), ratios.end());
        const size_t middle = ratios.size() / 2;
        // Two standard deviations of how many pairs fall below the true median.
        const auto reach = static_cast<size_t>(std::sqrt(ratios.size()));
        std::printf("%s: %.3f times the CPU time (the median of %zu pairs; 95%% interval %.3f to %.3f)\n", phase,
                    ratios[middle], ratios.size(), ratios[middle - reach], ratios[middle + reach]);
    }
}

// The two take turns at each step, so that a busy machine slows both alike. Each round loads both again, so that
// neither keeps a lucky place in memory.
void benchmark(const Options &options) {
    std::vector<double> prompts, steps;
    for (int round = 0; round < rounds; ++round) {
        std::array<std::unique_ptr<Decoder>, 2> decoders;
        for (const int which : {round % 2, 1 - round % 2}) {
            decoders.at(which) = load_decoder(which == 0 ? options.model : options.against);
            Conversation warm_up(*decoders.at(which), options.tokens);
            warm_up.step();
            warm_up.step();
        }
        for (int pass = 0; pass < passes; ++pass) {
            std::array<Conversation, 2> pair{{{*decoders[0], options.tokens}, {*decoders[1], options.tokens}}};
            for (int64_t step = 0; step <= options.generate; ++step) {
                std::array<double, 2> times{};
                for (const int which : {pass % 2, 1 - pass % 2}) {
                    times.at(which) = pair.at(which).step();
                }
                (step == 0 ? prompts : steps).push_back(times[0] / times[1]);
            }
        }
    }
    print_median("the prompt", prompts);
    print_median("a decode step", steps);
}

}  // namespace

int main(int count, char **arguments) {
    try {
        const Options options = parse(count, arguments);
        options.against.empty() ? generate(options) : benchmark(options);
        return 0;
    } catch (const std::exception &error) {
        (void)std::fprintf(stderr, "%s: %s\n", arguments[0], error.what());
        return 2;
    }
}
