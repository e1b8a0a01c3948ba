// One round of the benchmark: `workload WAY BYTES DUMPS PER_CHUNK`, which prints the nanoseconds taken.
// WAY is `baseline` or `llmdump`, and 0 bytes means that dumping is off.

#include <llmdump/mtk/dump.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>

#include "baseline.h"

namespace {

constexpr std::size_t CHUNKS = 32;
constexpr std::array<const char *, 4> NAMES = {"output", "attention", "norm", "feed_forward"};

// Stands for the work between two sites, across which the compiler can keep nothing in a register.
inline void work() { __asm__ volatile("" ::: "memory"); }

struct WithBaseline {
    static void step(std::size_t step) { Baseline::instance().setStep(step); }
    static void chunk(std::size_t chunk) { Baseline::instance().setChunk(chunk); }
    __attribute__((always_inline)) static void dump(const char *name, const void *data, std::size_t bytes) {
        Baseline::instance().setKindLevel(1).fromBinary(name, data, bytes);
    }
};

struct WithLlmdump {
    static void step(std::size_t step) { SET_DUMP_INDEX(step); }
    static void chunk(std::size_t chunk) { SET_DUMP_CHUNK_INDEX(chunk); }
    __attribute__((always_inline)) static void dump(const char *name, const void *data, std::size_t bytes) {
        DUMP(CHUNK_OUT).fromBinary(name, data, bytes);
    }
};

// Four sites a turn, so that the loop's own cost hides little. Two of the names are too long for
// libstdc++ to keep inside a std::string, and two are not.
template <class Way>
void runOff(std::size_t dumps) {
    const std::uint64_t data = 0;
    for (std::size_t done = 0; done < dumps; done += 4) {
        Way::dump("output", &data, sizeof data);
        work();
        Way::dump("attention_output", &data, sizeof data);
        work();
        Way::dump("norm", &data, sizeof data);
        work();
        Way::dump("feed_forward_output", &data, sizeof data);
        work();
    }
}

template <class Way>
void runOn(std::vector<std::uint64_t> &data, std::size_t dumps, std::size_t perChunk) {
    for (std::size_t dump = 0; dump < dumps; ++dump) {
        if (dump % (perChunk * CHUNKS) == 0) {
            Way::step(1 + dump / (perChunk * CHUNKS));
        }
        if (dump % perChunk == 0) {
            Way::chunk(dump / perChunk % CHUNKS);
        }
        data[0] = dump;
        Way::dump(NAMES[dump % perChunk], data.data(), data.size() * sizeof data[0]);
    }
}

template <class Way>
long long measure(std::size_t bytes, std::size_t dumps, std::size_t perChunk) {
    std::vector<std::uint64_t> data(bytes / sizeof(std::uint64_t));
    std::mt19937_64 random(bytes);
    for (auto &word : data) {
        word = random();
    }
    // The first dump opens the run, which is no part of the sustained cost.
    Way::dump("first", "x", 1);
    const auto start = std::chrono::steady_clock::now();
    if (bytes == 0) {
        runOff<Way>(dumps);
    } else {
        runOn<Way>(data, dumps, perChunk);
    }
    return std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main(int argc, char **argv) {
    if (argc != 5) {
        return 2;
    }
    const std::size_t bytes = std::strtoul(argv[2], nullptr, 10);
    const std::size_t dumps = std::strtoul(argv[3], nullptr, 10);
    const std::size_t perChunk = std::strtoul(argv[4], nullptr, 10);
    if (perChunk == 0 || perChunk > NAMES.size()) {
        return 2;
    }
    if (std::strcmp(argv[1], "baseline") == 0) {
        Baseline::instance().configure(bytes == 0 ? 0 : 1, "llm_dump");
        std::printf("%lld\n", measure<WithBaseline>(bytes, dumps, perChunk));
        return 0;
    }
    std::printf("%lld\n", measure<WithLlmdump>(bytes, dumps, perChunk));
    // A dump that was dropped would look fast.
    llmdump_status status{};
    status.struct_size = sizeof status;
    return llmdump_get_status(&status) == LLMDUMP_OK && status.dumps == (bytes == 0 ? 0 : dumps + 1) ? 0 : 1;
}
