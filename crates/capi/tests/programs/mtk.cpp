// Call sites as the MediaTek LLM SDK writes them.

#include <llmdump/mtk/dump.h>

#include <atomic>
#include <thread>

#include "check.h"

// A string that is too long to be kept inline, so that making one would show as an allocation.
#define LONG_NAME "a_name_that_is_too_long_for_the_small_string_buffer"

static std::atomic<int> allocations(0);

void *operator new(std::size_t size) {
    ++allocations;
    return std::malloc(size);
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace {

void returnsTheCall(const std::string &text) { return DUMP(PROMPT).fromString("text", text); }

void call_sites() {
    char name[16] = "built";
    const std::vector<long long> tokens = {1, -2};
    returnsTheCall("Hello");
    DumpHandler::instance().setIndex(2).setChunkIndex(5).setDumpType(DumpType::CACHE).fromBinary("k", "key", 3);
    DUMP(INPUTS).fromVector("tokens", tokens);
    DUMP(INPUTS).fromValue(name, tokens.size());
    DUMP(INPUTS).fromValue<unsigned>("explicit", 7);
    DUMP(INPUTS).fromVector<int>("braced", {3, 4});
    auto &response = DUMP(RESPONSE);
    if (SHOULD_DUMP(RESPONSE)) {
        response.fromString("piece_" + std::to_string(1), "a literal");
    }
    // DUMP has not changed the kind that the handler was given.
    if (DumpHandler::instance().isEnabled()) {
        DumpHandler::instance().fromValue("v", -1L);
    }
    DUMP(INPUTS).fromString(std::string("cut\0short", 9), "refused");
    DUMP(INPUTS).fromString("null", static_cast<const char *>(nullptr));
}

void arguments_once() {
    std::size_t step = 0;
    int count = 0;
    const std::vector<int> numbers(1);
    const auto name = [&] { return ++count % 2 == 0 ? "even" : "odd"; };
    SET_DUMP_INDEX(step++);
    SET_DUMP_CHUNK_INDEX(step++);
    DUMP(CHUNK_OUT).fromValue(name(), step++);
    DUMP(CACHE).fromBinary(name(), "bytes", step++);
    DUMP(RESPONSE).fromString(name(), step++ == 4 ? "once" : "twice");
    DUMP(INPUTS).fromVector(name(), (step++, numbers));
    CHECK(step == 6 && count == 4);
}

void no_allocation() {
    const std::vector<int> numbers(3);
    const int before = allocations;
    DUMP(PROMPT).fromString(LONG_NAME, LONG_NAME);
    DUMP(INPUTS).fromVector(LONG_NAME, numbers);
    DUMP(RESPONSE).fromValue(LONG_NAME, 1);
    DumpHandler::instance().setDumpType(DumpType::CACHE).fromBinary(LONG_NAME, "x", 1);
    CHECK(allocations == before);
}

void kinds_across_threads() {
    std::atomic<int> ready(0);
    const auto work = [&](DumpType type, const char *text) {
        DumpHandler::instance().setDumpType(type);
        for (++ready; ready < 2;) {
            std::this_thread::yield();
        }
        DumpHandler::instance().fromString("kind", text);
    };
    std::thread other(work, DumpType::CACHE, "cache");
    work(DumpType::RESPONSE, "response");
    other.join();
}

// Its destructor runs after the library's exit hook has ended the run.
struct DumpsLate {
    ~DumpsLate() { DUMP(RESPONSE).fromString("late", "from a destructor"); }
};

void exits_without_close() {
    for (std::size_t step = 0; step < 3; ++step) {
        SET_DUMP_INDEX(step);
        DUMP(INPUTS).fromString("step", "the text of step " + std::to_string(step));
    }
}

void dumps_while_exiting() {
    static const DumpsLate late;
    exits_without_close();
}

}  // namespace

RUN_SCENARIOS(SCENARIO(call_sites), SCENARIO(arguments_once), SCENARIO(no_allocation), SCENARIO(kinds_across_threads),
              SCENARIO(exits_without_close), SCENARIO(dumps_while_exiting))
