// Runs one case of dump.jsonl through the MediaTek-style header. Each line of ops.txt is an op, with
// names and text in hex after an `x`; each line of the output is that op's result.

#include <llmdump/mtk/dump.h>

#include <fstream>
#include <iostream>
#include <sstream>

#include "check.h"

namespace {

std::string readHex(std::istream &op) {
    std::string hex;
    std::string bytes;
    op >> hex;
    for (std::size_t at = 1; at < hex.size(); at += 2) {
        bytes.push_back(static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16)));
    }
    return bytes;
}

template <class T, class Dump>
void dumpNumbers(Dump &dump, const std::string &verb, const std::string &name, std::istream &op) {
    std::vector<T> numbers;
    for (T number = 0; op >> number;) {
        numbers.push_back(number);
    }
    if (verb == "value") {
        dump.fromValue(name, numbers.front());
    } else {
        dump.fromVector(name, numbers);
    }
}

template <class Dump>
void runDump(Dump &dump, const std::string &verb, std::istream &op) {
    const std::string name = readHex(op);
    std::string dtype;
    if (verb == "string") {
        dump.fromString(name, readHex(op));
    } else if (verb == "binary") {
        const std::string bytes = readHex(op);
        dump.fromBinary(name, bytes.data(), bytes.size());
    } else if (op >> dtype && dtype == "i32") {
        dumpNumbers<std::int32_t>(dump, verb, name, op);
    } else if (dtype == "u32") {
        dumpNumbers<std::uint32_t>(dump, verb, name, op);
    } else if (dtype == "i64") {
        dumpNumbers<std::int64_t>(dump, verb, name, op);
    } else {
        CHECK(dtype == "u64");
        dumpNumbers<std::uint64_t>(dump, verb, name, op);
    }
}

std::uint64_t refusals() { return status_now().drops - llmdump_get_drops(LLMDUMP_REPLACED); }

const char *run(std::istream &op) {
    std::string verb;
    std::string type;
    op >> verb;
    if (verb == "set_index" || verb == "set_chunk") {
        std::uint64_t value = 0;
        op >> value;
        verb == "set_index" ? SET_DUMP_INDEX(value) : SET_DUMP_CHUNK_INDEX(value);
        return "done";
    }
    op >> type;
    const std::uint64_t before = refusals();
#define RUN_KIND(kind)                                   \
    if (type == #kind) {                                 \
        if (verb == "should_dump") {                     \
            return SHOULD_DUMP(kind) ? "true" : "false"; \
        }                                                \
        runDump(DUMP(kind), verb, op);                   \
    }
    RUN_KIND(PROMPT)
    RUN_KIND(RESPONSE)
    RUN_KIND(INPUTS)
    RUN_KIND(CHUNK_OUT)
    RUN_KIND(CACHE)
    return refusals() > before ? "refused" : "done";
}

}  // namespace

int main() {
    std::ifstream ops("ops.txt");
    for (std::string line; std::getline(ops, line);) {
        std::istringstream op(line);
        std::cout << run(op) << '\n';
    }
}
