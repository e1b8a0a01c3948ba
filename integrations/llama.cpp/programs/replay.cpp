#include "replay.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <limits>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "options.h"

namespace {

namespace fs = std::filesystem;

// A line of a tree's index. The library writes it without spaces, and a quote within a string is escaped.
struct Line {
    std::string json;

    std::string_view after(const std::string &key) const {
        const size_t found = json.find('"' + key + "\":");
        return found == std::string::npos ? "" : std::string_view(json).substr(found + key.size() + 3);
    }

    std::string text(const std::string &key) const {
        const std::string_view rest = after(key);
        return rest.empty() ? "" : std::string(rest.substr(1, rest.find('"', 1) - 1));
    }

    // Of a list, the first.
    std::optional<int> number(const std::string &key) const {
        const std::string_view rest = after(key).substr(after(key).substr(0, 1) == "[" ? 1 : 0);
        int value = 0;
        const bool is_read = std::from_chars(rest.data(), rest.data() + rest.size(), value).ec == std::errc();
        return is_read && value >= 0 && value < (1 << 30) ? std::optional(value) : std::nullopt;
    }
};

using Dumps = std::map<std::string, Line>;

class Tree {
public:
    Tree(fs::path folder, std::optional<int> wanted) : folder_(std::move(folder)) {
        std::ifstream index(folder_ / "meta/index.jsonl");
        std::map<int, std::vector<Line>> sequences;
        for (Line line; std::getline(index, line.json) && !index.eof();) {
            if (const std::optional<int> sequence = line.number("sequence")) {
                owners_[line.text("file")] = *sequence;
                sequences[*sequence].push_back(line);
            }
        }
        sequence_ = wanted.value_or(sequences.empty() ? 0 : sequences.rbegin()->first);
        for (const Line &line : sequences[sequence_]) {
            const std::string kind = line.text("kind");
            if (!line.text("file").empty() && (kind == "prompt" || kind == "inputs" || kind == "response")) {
                (kind == "prompt" ? prompt : steps[line.number("step").value_or(0)])[line.text("dump")] = line;
            }
        }
    }

    bool has(const Line &line) const { return owners_.at(line.text("file")) == sequence_; }

    std::string read(const Line &line) const {
        const std::string name = line.text("file");
        if (!has(line)) {
            throw std::runtime_error("another sequence has replaced " + name + "; dump with LLMDUMP_FORMAT=recording");
        }
        std::ifstream file(folder_ / name, std::ios::binary);
        if (!file || name.front() == '/' || name.find("..") != std::string::npos) {
            throw std::runtime_error("cannot read " + name + " of the run");
        }
        std::ostringstream content;
        content << file.rdbuf();
        return content.str();
    }

    // Without padding.
    std::vector<int32_t> list(const Line &line, int least = 0) const {
        if (line.text("form") == "tensor" || line.text("form") == "bytes") {
            throw std::runtime_error(line.text("file") + " is no list; dump the tokens as one");
        }
        std::vector<int32_t> values = parse_list(line.text("file"), read(line), least);
        const auto padding = [&](const char *key) {
            return std::min(line.number(key).value_or(0), static_cast<int>(values.size()));
        };
        values.erase(values.begin(), values.begin() + padding("padding_before"));
        values.erase(values.end() - padding("padding_after"), values.end());
        return values;
    }

    Dumps prompt;
    std::map<int, Dumps> steps;

private:
    fs::path folder_;
    int sequence_ = 0;
    // The sequence that wrote each file last.
    std::map<std::string, int> owners_;
};

const Line *find(const Dumps &dumps, const char *name) {
    const auto found = dumps.find(name);
    return found != dumps.end() ? &found->second : nullptr;
}

// Where the cache ends after the shifts.
llama_pos add_shifts(const std::vector<int32_t> &numbers, llama_pos end, Script::Step &step) {
    for (size_t index = 0; index + 2 < numbers.size(); index += 3) {
        const Script::Shift shift{numbers[index], numbers[index + 1], numbers[index + 2]};
        if (shift.first < 0 || shift.first > end || shift.delta > 0 || shift.delta < -shift.first) {
            throw std::runtime_error("the run shifts positions that it does not have, or shifts them forwards");
        }
        step.shifts.push_back(shift);
        end += shift.end >= end ? shift.delta : 0;
    }
    return end;
}

Script script_of(const Tree &tree) {
    Script script;
    for (const char *name : {"text", "prompt_text", "text_of_tokens"}) {
        if (const Line *text = find(tree.prompt, name); text != nullptr && tree.has(*text)) {
            script.texts[name] = tree.read(*text);
        }
    }
    llama_pos end = 0;
    int next_number = 0;
    const Line *sampled = nullptr;
    for (const auto &[number, dumps] : tree.steps) {
        const bool follows = std::exchange(next_number, number + 1) == number;
        const Line *chosen = std::exchange(sampled, find(dumps, "sampled_token"));
        const Line *given = find(dumps, "input_tokens");
        // Some runtimes dump a decode step's token only as the choice of the step before.
        const Line *tokens = given != nullptr ? given : follows ? chosen : nullptr;
        const std::optional<int> position = given != nullptr ? given->number("first_position") : std::nullopt;
        const std::string step_name = "step " + std::to_string(number) + " of the run";
        if (tokens == nullptr || find(dumps, "input_positions") != nullptr) {
            throw std::runtime_error(step_name + " has no input_tokens at consecutive positions");
        }
        // It would pass for a rejected draft, and give other results.
        if (find(dumps, "unknown_context_shift") != nullptr) {
            throw std::runtime_error(step_name + " follows a context shift whose positions the run does not have; "
                                                 "only the preloaded library records them");
        }
        Script::Step step{0, tree.list(*tokens)};
        if (const Line *earlier = find(dumps, "earlier_tokens")) {
            const std::vector<int32_t> all = tree.list(*earlier);
            if (const auto count = static_cast<llama_pos>(all.size()); count > end) {
                script.steps.push_back({end, {all.begin() + end, all.end()}, 0});
                end = count;
            }
        } else if (!position && !follows && number != end) {
            throw std::runtime_error("the steps before " + step_name + " are missing");
        } else if (const Line *shifts = find(dumps, "context_shift")) {
            end = add_shifts(tree.list(*shifts, std::numeric_limits<int>::min()), end, step);
        }
        step.position = position.value_or(end);
        if (step.position > end || step.tokens.empty()) {
            throw std::runtime_error(step_name + " lacks the token at position " + std::to_string(end));
        }
        if (const Line *logits = find(dumps, "logits"); logits != nullptr && logits->number("first_position")) {
            step.outputs = static_cast<size_t>(step.position) + step.tokens.size() -
                           static_cast<size_t>(std::max(*logits->number("first_position"), step.position));
        }
        end = step.position + static_cast<llama_pos>(step.tokens.size());
        script.steps.push_back(std::move(step));
    }
    if (script.steps.empty()) {
        throw std::runtime_error("the run has no input_tokens in that sequence");
    }
    return script;
}

class TemporaryFolder {
public:
    TemporaryFolder() : path(fs::temp_directory_path() / "llmdump-replay-XXXXXX") {
        if (mkdtemp(path.data()) == nullptr) {
            throw std::runtime_error("cannot make the folder " + path);
        }
    }
    TemporaryFolder(const TemporaryFolder &) = delete;
    TemporaryFolder &operator=(const TemporaryFolder &) = delete;
    ~TemporaryFolder() {
        std::error_code ignored;
        fs::remove_all(path, ignored);
    }

    std::string path;
};

void export_tree(const fs::path &run, std::optional<int> sequence, const std::string &out) {
    std::vector<std::string> words{"llmdump", "export", fs::absolute(run), "--to", "tree", "--out", out, "--names",
                                   "*text*,*_tokens,sampled_token,input_positions,*context_shift,logits"};
    if (sequence) {
        words.insert(words.end(), {"--sequence", std::to_string(*sequence)});
    }
    std::vector<char *> arguments;
    std::transform(words.begin(), words.end(), std::back_inserter(arguments), [](auto &word) { return word.data(); });
    arguments.push_back(nullptr);
    // Not `posix_spawn`, which Android has only from API 28.
    const pid_t child = fork();
    if (child == 0) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        execvp(arguments[0], arguments.data());
        _exit(127);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0) {
        throw std::runtime_error(WEXITSTATUS(status) == 127
                                     ? run.string() + " is no tree, so `llmdump` must be on the PATH to read it"
                                     : "llmdump cannot read " + run.string());
    }
}

}  // namespace

Script read_script(const std::string &run, std::optional<int> sequence) {
    if (!fs::exists(run)) {
        throw std::runtime_error("the run " + run + " does not exist");
    }
    Line first;
    std::getline(std::ifstream(fs::path(run) / "meta/index.jsonl"), first.json);
    if (first.number("version") == 1) {
        return script_of(Tree(run, sequence));
    }
    const TemporaryFolder folder;
    export_tree(run, sequence, folder.path + "/run");
    return script_of(Tree(folder.path + "/run", std::nullopt));
}
