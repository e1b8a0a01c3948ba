// Takes the place of the MediaTek LLM SDK's dump.h: its call sites compile unchanged, as C++11 or later.
// Each argument is evaluated exactly once, on or off. The manual is docs/mediatek.md.

#ifndef LLMDUMP_MTK_DUMP_H
#define LLMDUMP_MTK_DUMP_H

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

// A copy of this file, put over the SDK's own, finds llmdump.hpp on the include path instead.
#if defined(__has_include)
#if __has_include("../../llmdump.hpp")
#include "../../llmdump.hpp"
#endif
#endif
#ifndef LLMDUMP_HPP
#include <llmdump.hpp>
#endif

#if defined(__GNUC__) && !defined(LLMDUMP_DISABLE)
#define LLMDUMP_MTK_OUT_OF_LINE __attribute__((noinline))
// The SDK's libraries hide their symbols, yet must agree on the kind that a thread last set.
#define LLMDUMP_MTK_SHARED __attribute__((visibility("default")))
#else
#define LLMDUMP_MTK_OUT_OF_LINE
#define LLMDUMP_MTK_SHARED
#endif

enum class DumpType {
    PROMPT = LLMDUMP_KIND_PROMPT,
    RESPONSE = LLMDUMP_KIND_RESPONSE,
    INPUTS = LLMDUMP_KIND_INPUTS,
    CHUNK_OUT = LLMDUMP_KIND_CHUNK_OUTPUT,
    CACHE = LLMDUMP_KIND_CACHE,
};

namespace llmdump {
LLMDUMP_PRIVATE_BEGIN_VARIANT
namespace detail {

// The `from…` methods, for the kind that `Source::type()` gives. A failure is counted and logged.
template <class Source>
class FromMethods {
  public:
    bool isEnabled() const { return enabled(kind()); }

    void fromString(Text name, Text text) const {
        if (mayDump()) {
            send(name, text);
        }
    }
    template <class T>
    void fromValue(Text name, T number) const {
        if (mayDump()) {
            send(name, number);
        }
    }
    template <class T, class Allocator = std::allocator<T>>
    void fromVector(Text name, const std::vector<T, Allocator> &numbers) const {
        if (mayDump()) {
            send<const std::vector<T, Allocator> &>(name, numbers);
        }
    }
    void fromBinary(Text name, const void *data, std::size_t count) const {
        if (mayDump()) {
            sendBytes(name, data, count);
        }
    }

  private:
    static Kind kind() { return static_cast<Kind>(Source::type()); }
    static bool mayDump() { return llmdump_may_dump(static_cast<llmdump_kind>(Source::type())); }

    // Out of line and by value, so that a site which is off prepares nothing.
    template <class T>
    LLMDUMP_MTK_OUT_OF_LINE static void send(Text name, T value) {
        dump(kind(), name, value);
    }
    LLMDUMP_MTK_OUT_OF_LINE static void sendBytes(Text name, const void *data, std::size_t count) {
        dump(kind(), name, bytes(data, count));
    }
};

// What `DUMP(kind)` gives. The kind is in the type, so threads share nothing.
template <DumpType Type>
struct FixedKind : FromMethods<FixedKind<Type>> {
    static constexpr DumpType type() { return Type; }
    static FixedKind &instance() {
        static FixedKind stateless;
        return stateless;
    }
};

// Libraries that were built with different releases share `last` by its mangled name, which must therefore stay.
struct ThreadKind {
    LLMDUMP_MTK_SHARED static DumpType &type() {
        static thread_local DumpType last = DumpType::INPUTS;
        return last;
    }
};

}  // namespace detail
LLMDUMP_PRIVATE_END_VARIANT
}  // namespace llmdump

LLMDUMP_PRIVATE_BEGIN_VARIANT

// Its `from…` methods use the kind that this thread last set, which is INPUTS at first.
class DumpHandler : public llmdump::detail::FromMethods<llmdump::detail::ThreadKind> {
  public:
    static DumpHandler &instance() {
        static DumpHandler stateless;
        return stateless;
    }

    DumpHandler &setDumpType(DumpType type) {
        llmdump::detail::ThreadKind::type() = type;
        return *this;
    }
    DumpHandler &setIndex(std::uint64_t step) {
        llmdump_set_step(step);
        return *this;
    }
    DumpHandler &setChunkIndex(std::uint64_t chunk) {
        llmdump_set_chunk(chunk);
        return *this;
    }
};

LLMDUMP_PRIVATE_END_VARIANT

#undef LLMDUMP_MTK_OUT_OF_LINE
#undef LLMDUMP_MTK_SHARED

#define DUMP(kind) (::llmdump::detail::FixedKind<::DumpType::kind>::instance())
#define SHOULD_DUMP(kind) (::llmdump::detail::FixedKind<::DumpType::kind>::instance().isEnabled())
#define SET_DUMP_INDEX(step) (::DumpHandler::instance().setIndex(step))
#define SET_DUMP_CHUNK_INDEX(chunk) (::DumpHandler::instance().setChunkIndex(chunk))

#endif  // LLMDUMP_MTK_DUMP_H
