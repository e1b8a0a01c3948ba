// llmdump for C++11 and later, over llmdump.h. It needs neither exceptions nor RTTI, and allocates only
// the strings that it returns. A name in `detail`, or with `private` in it, may change. The manual is docs/c-api.md.

#ifndef LLMDUMP_HPP
#define LLMDUMP_HPP

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string>
#include <type_traits>
#include <vector>
#if __cplusplus >= 201703L
#include <string_view>
#endif

#include "llmdump.h"

// A program may compile only some of its files with LLMDUMP_DISABLE, so those get classes of their own, since
// the linker merges inline functions by their names.
#ifdef LLMDUMP_DISABLE
#define LLMDUMP_PRIVATE_BEGIN_VARIANT inline namespace llmdump_private_disabled {
#define LLMDUMP_PRIVATE_END_VARIANT }
#else
#define LLMDUMP_PRIVATE_BEGIN_VARIANT
#define LLMDUMP_PRIVATE_END_VARIANT
#endif

#ifdef __GNUC__
#define LLMDUMP_PRIVATE_MUST_USE __attribute__((warn_unused_result))
#else
#define LLMDUMP_PRIVATE_MUST_USE
#endif

namespace llmdump {
LLMDUMP_PRIVATE_BEGIN_VARIANT

enum class Kind : llmdump_kind {
    Prompt = LLMDUMP_KIND_PROMPT,
    Inputs = LLMDUMP_KIND_INPUTS,
    ChunkOutput = LLMDUMP_KIND_CHUNK_OUTPUT,
    Cache = LLMDUMP_KIND_CACHE,
    Response = LLMDUMP_KIND_RESPONSE,
};

// Borrowed text. A literal is neither copied nor measured until it is dumped.
class Text {
  public:
    constexpr Text(const char *text) : data_(text), length_(LLMDUMP_NUL_TERMINATED) {}
    constexpr Text(const char *text, std::size_t length) : data_(text), length_(length) {}
    Text(const std::string &text) : data_(text.data()), length_(text.size()) {}
#if __cplusplus >= 201703L
    constexpr Text(std::string_view text) : data_(text.data()), length_(text.size()) {}
#endif

    constexpr const char *data() const { return data_; }
    // May be LLMDUMP_NUL_TERMINATED.
    constexpr std::size_t length() const { return length_; }

  private:
    const char *data_;
    std::size_t length_;
};

// The dtype of a built-in number.
template <class T>
constexpr llmdump_dtype dtype_of() {
    static_assert(std::is_arithmetic<T>::value && sizeof(T) <= 8, "llmdump needs a number of at most 64 bits here");
    return std::is_same<T, bool>::value       ? LLMDUMP_DTYPE_BOOL
           : std::is_floating_point<T>::value ? (sizeof(T) == 8 ? LLMDUMP_DTYPE_F64 : LLMDUMP_DTYPE_F32)
           : sizeof(T) == 8                   ? (std::is_signed<T>::value ? LLMDUMP_DTYPE_I64 : LLMDUMP_DTYPE_U64)
           : sizeof(T) == 4                   ? (std::is_signed<T>::value ? LLMDUMP_DTYPE_I32 : LLMDUMP_DTYPE_U32)
           : sizeof(T) == 2                   ? (std::is_signed<T>::value ? LLMDUMP_DTYPE_I16 : LLMDUMP_DTYPE_U16)
                                              : (std::is_signed<T>::value ? LLMDUMP_DTYPE_I8 : LLMDUMP_DTYPE_U8);
}

// A shape or strides, outermost first: `{1, heads, positions}` in any integer types, or a vector.
class Axes {
  public:
    Axes() = default;
    template <class First, class... Rest, class = typename std::enable_if<std::is_integral<First>::value>::type>
    Axes(First first, Rest... rest)
        : values_{{static_cast<std::int64_t>(first), static_cast<std::int64_t>(rest)...}}, rank_(1 + sizeof...(rest)) {}
    // More than LLMDUMP_MAX_RANK axes make the dump fail.
    template <class T>
    Axes(const T *values, std::size_t rank) : rank_(rank) {
        for (std::size_t axis = 0; axis < rank && axis < values_.size(); ++axis) {
            values_[axis] = static_cast<std::int64_t>(values[axis]);
        }
    }
    template <class T>
    Axes(const std::vector<T> &values) : Axes(values.data(), values.size()) {}

    const std::int64_t *data() const { return values_.data(); }
    std::size_t rank() const { return rank_; }

  private:
    std::array<std::int64_t, LLMDUMP_MAX_RANK> values_{};
    std::size_t rank_ = 0;
};

// A program may link objects of several releases too. So the number here is the version in which `llmdump_tensor`
// last grew, and what holds or returns one has other names than before.
inline namespace llmdump_private_0_2 {

// A view of a tensor. It borrows the data and any per-axis scales; llmdump_tensor describes the fields.
class Tensor {
  public:
    Tensor(llmdump_dtype dtype, const void *data, std::size_t bytes, const Axes &shape) : shape_(shape) {
        raw_.struct_size = sizeof raw_;
        raw_.dtype = dtype;
        raw_.data = data;
        raw_.bytes = bytes;
    }
    template <class T>
    Tensor(const T *elements, std::size_t count, const Axes &shape)
        : Tensor(dtype_of<T>(), elements, count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T), shape) {}
    template <class T>
    Tensor(const std::vector<T> &elements, const Axes &shape) : Tensor(elements.data(), elements.size(), shape) {}

    // Each of these gives a copy. The code is for LLMDUMP_DTYPE_GGML and LLMDUMP_DTYPE_OTHER.
    LLMDUMP_PRIVATE_MUST_USE Tensor with_dtype_code(std::uint32_t code) const {
        Tensor copy = *this;
        copy.raw_.dtype_code = code;
        return copy;
    }
    LLMDUMP_PRIVATE_MUST_USE Tensor with_strides(const Axes &in_elements) const {
        Tensor copy = *this;
        copy.strides_ = in_elements;
        return copy;
    }
    LLMDUMP_PRIVATE_MUST_USE Tensor with_quantization(float scale, std::int32_t zero_point = 0) const {
        Tensor copy = with_quantization(0, nullptr, nullptr, 1);
        copy.scale_ = scale;
        copy.zero_point_ = zero_point;
        copy.owns_scale_ = true;
        return copy;
    }
    // One scale for each index of `axis`. `zero_points` may be null.
    LLMDUMP_PRIVATE_MUST_USE Tensor with_quantization(std::size_t axis, const float *scales,
                                                      const std::int32_t *zero_points, std::size_t count) const {
        Tensor copy = *this;
        copy.raw_.scale_axis = axis;
        copy.raw_.scales = scales;
        copy.raw_.zero_points = zero_points;
        copy.raw_.scale_count = count;
        copy.owns_scale_ = false;
        return copy;
    }
    LLMDUMP_PRIVATE_MUST_USE Tensor with_tokens(std::uint32_t axis, std::uint64_t first_position,
                                                std::size_t padding_before = 0, std::size_t padding_after = 0) const {
        Tensor copy = *this;
        copy.raw_.has_token_axis = 1;
        copy.raw_.token_axis = axis;
        copy.raw_.first_position = first_position;
        copy.raw_.padding_before = padding_before;
        copy.raw_.padding_after = padding_after;
        return copy;
    }
    // See `llmdump_tensor::written_first`.
    LLMDUMP_PRIVATE_MUST_USE Tensor with_written(std::size_t first, std::size_t count) const {
        Tensor copy = *this;
        copy.raw_.written_first = first;
        copy.raw_.written_count = count;
        return copy;
    }

    // The C struct, which points into this object.
    llmdump_tensor raw() const {
        llmdump_tensor tensor = raw_;
        tensor.rank = shape_.rank();
        tensor.shape = shape_.data();
        if (strides_.rank() != 0) {
            tensor.strides = strides_.data();
            // C has one rank for both, so a mismatch is passed on as a rank that it refuses.
            tensor.rank = strides_.rank() == shape_.rank() ? tensor.rank : SIZE_MAX;
        }
        if (owns_scale_) {
            tensor.scales = &scale_;
            tensor.zero_points = &zero_point_;
        }
        return tensor;
    }

  private:
    llmdump_tensor raw_{};
    Axes shape_;
    Axes strides_;
    float scale_ = 0;
    std::int32_t zero_point_ = 0;
    bool owns_scale_ = false;
};

// Elements, and how they are meant.
struct Value {
    llmdump_form form;
    Tensor tensor;
};

inline Value bytes(const void *data, std::size_t count) {
    return {LLMDUMP_FORM_BYTES, Tensor(LLMDUMP_DTYPE_U8, data, count, count)};
}

template <class T>
Value list(const T *elements, std::size_t count) {
    return {LLMDUMP_FORM_LIST, Tensor(elements, count, count)};
}

}  // namespace llmdump_private_0_2

namespace detail {
inline namespace llmdump_private_0_2 {

inline const Value &to_value(const Value &value) { return value; }
inline Value to_value(const Tensor &tensor) { return {LLMDUMP_FORM_TENSOR, tensor}; }

inline Value to_value(Text text) {
    std::size_t length = text.length();
    if (length == LLMDUMP_NUL_TERMINATED) {
        // A null pointer keeps a length, so that the library reports it.
        length = text.data() != nullptr ? std::strlen(text.data()) : 1;
    }
    return {LLMDUMP_FORM_TEXT, bytes(text.data(), length).tensor};
}

template <class T, class = typename std::enable_if<std::is_arithmetic<T>::value>::type>
Value to_value(const T &number) {
    return {LLMDUMP_FORM_NUMBER, Tensor(&number, 1, 1)};
}

template <class T, class Allocator>
Value to_value(const std::vector<T, Allocator> &numbers) {
    return list(numbers.data(), numbers.size());
}

template <class T, std::size_t N>
Value to_value(const std::array<T, N> &numbers) {
    return list(numbers.data(), N);
}

}  // namespace llmdump_private_0_2
}  // namespace detail

// Prints whatever can be dumped, as ExecuTorch does. `flags` are any of LLMDUMP_PRINT_*. After a failure it is empty.
template <class T>
std::string to_string(const T &what, std::int32_t edge_items = 0, std::uint32_t flags = 0) {
    const Value &value = detail::to_value(what);
    const llmdump_tensor tensor = value.tensor.raw();
    const llmdump_print_options options = {sizeof options, edge_items, flags};
    std::string text(255, '\0');
    std::size_t length = 0;
    while (llmdump_print(value.form, &tensor, &options, &text.front(), text.size(), &length) == LLMDUMP_TOO_LONG &&
           length >= text.size()) {
        text.resize(length + 1);
    }
    text.resize(length);
    return text;
}

// A place in the source: by default the caller's.
struct Location {
    const char *function;
    const char *file;
    std::uint32_t line;

    static constexpr Location here(const char *in_function = __builtin_FUNCTION(),
                                   const char *in_file = __builtin_FILE(), std::uint32_t at_line = __builtin_LINE()) {
        return {in_function, in_file, at_line};
    }
};

class Info;
class MapEntry;
class NameAndId;

// A name, a source location and perhaps a parent, all borrowed.
class Context {
  public:
    Context(const char *name = "", Location at = Location::here()) : Context(nullptr, nullptr, name, at) {}
    Context(const std::string &name, Location at = Location::here()) : Context(name.c_str(), at) {}
    Context(const Info &parent, const char *name, Location at = Location::here());
    Context(const NameAndId &parent, const char *name, Location at = Location::here());
    Context(const Info &parent, const std::string &name, Location at = Location::here())
        : Context(parent, name.c_str(), at) {}
    Context(const NameAndId &parent, const std::string &name, Location at = Location::here())
        : Context(parent, name.c_str(), at) {}

    // The names from the root, joined by `/`. Empty if that is over the limit.
    std::string path() const {
        std::array<char, LLMDUMP_MAX_CONTEXT_PATH> text{};
        llmdump_context_path(&raw_, text.data(), text.size(), nullptr);
        return text.data();
    }
    const llmdump_context &raw() const { return raw_; }

  private:
    Context(const llmdump_info *info, const llmdump_name_and_id *handle, const char *name, Location at)
        : raw_{sizeof raw_, name, at.function, at.file, at.line, info, handle} {}

    llmdump_context raw_;
};

// A value for an info: text, a number, a boolean, `{a, list}`, a vector, or `map({{"key", value}})`.
// It borrows text and items.
class ContextValue {
  public:
    ContextValue(const char *text) : ContextValue(LLMDUMP_CONTEXT_VALUE_TEXT, text, LLMDUMP_NUL_TERMINATED) {}
    ContextValue(const std::string &text) : ContextValue(LLMDUMP_CONTEXT_VALUE_TEXT, text.data(), text.size()) {}
    ContextValue(std::initializer_list<ContextValue> items)
        : ContextValue(LLMDUMP_CONTEXT_VALUE_LIST, items.begin(), items.size()) {}
    ContextValue(const std::vector<ContextValue> &items)
        : ContextValue(LLMDUMP_CONTEXT_VALUE_LIST, items.data(), items.size()) {}
    template <class T>
    ContextValue(const std::vector<T> &numbers)
        : ContextValue(LLMDUMP_CONTEXT_VALUE_NUMBERS, numbers.data(), numbers.size()) {
        raw_.dtype = dtype_of<T>();
    }
    template <class T, typename std::enable_if<std::is_integral<T>::value, int>::type = 0>
    ContextValue(T number)
        : ContextValue(std::is_signed<T>::value ? LLMDUMP_CONTEXT_VALUE_INT : LLMDUMP_CONTEXT_VALUE_UINT, nullptr, 0) {
        raw_.value_type = std::is_same<T, bool>::value ? LLMDUMP_CONTEXT_VALUE_BOOL : raw_.value_type;
        raw_.integer = static_cast<std::int64_t>(number);
    }
    ContextValue(double number) : ContextValue(LLMDUMP_CONTEXT_VALUE_DOUBLE, nullptr, 0) { raw_.real = number; }

    const llmdump_context_value &raw() const { return raw_; }

  private:
    friend class MapEntry;
    friend ContextValue map(const MapEntry *entries, std::size_t count);

    ContextValue(llmdump_context_value_type type, const void *data, std::size_t count)
        : raw_{type, 0, 0, 0, data, count, nullptr} {}

    llmdump_context_value raw_;
};

class MapEntry {
  public:
    MapEntry(const char *key, const ContextValue &value) : value_(value) { value_.raw_.key = key; }

  private:
    ContextValue value_;
};

static_assert(sizeof(MapEntry) == sizeof(llmdump_context_value), "the library reads items and entries as its own");

inline ContextValue map(const MapEntry *entries, std::size_t count) {
    return ContextValue(LLMDUMP_CONTEXT_VALUE_MAP, entries, count);
}
inline ContextValue map(std::initializer_list<MapEntry> entries) { return map(entries.begin(), entries.size()); }

// A context that has begun. Its record is written when it is destroyed. It takes 2 KiB, and cannot move.
// Only dumps that name it, with `Site::under`, carry it.
class Info {
  public:
    explicit Info(const Context &context, const char *layer = "runtime") : Info(llmdump_info_begin, context, layer) {}
    Info(const Info &) = delete;
    Info &operator=(const Info &) = delete;
    ~Info() { llmdump_info_end(&raw_); }

    llmdump_result set(const char *key, const ContextValue &value) {
        return llmdump_info_set(&raw_, key, &value.raw());
    }
    std::uint64_t id() const { return llmdump_info_id(&raw_); }
    std::string path() const { return Context(*this, "").path(); }
    const llmdump_info &raw() const { return raw_; }
    llmdump_info &raw() { return raw_; }

  private:
    friend class Scope;

    Info(decltype(&llmdump_info_begin) begin, const Context &context, const char *layer) {
        begin(&raw_, &context.raw(), layer);
    }

    llmdump_info raw_;
};

// An info that this thread's dumps and scopes are under while it lives, those of llmdump/mtk/dump.h too.
// It must end on the thread that began it, so keep it out of coroutines that change threads.
class Scope : public Info {
  public:
    explicit Scope(const Context &context, const char *layer = "runtime") : Info(llmdump_scope_begin, context, layer) {}
};

// An id and a path name, by value, for work that outlives its info or moves to another thread.
// If the path name is over the limit, it is empty.
class NameAndId {
  public:
    NameAndId() = default;
    explicit NameAndId(const char *name, std::uint64_t id = 0, const char *parent_path = "") {
        llmdump_name_and_id_make(name, id, parent_path, &raw_);
    }
    explicit NameAndId(const Info &parent, const char *name = "") { from(Context(parent, name)); }
    NameAndId(const NameAndId &parent, const char *name) { from(Context(parent, name)); }

    std::uint64_t id() const { return llmdump_name_and_id_id(&raw_); }
    std::string path() const { return Context(*this, "").path(); }
    const llmdump_name_and_id &raw() const { return raw_; }

  private:
    void from(const Context &context) { llmdump_name_and_id_from_context(&context.raw(), &raw_); }

    llmdump_name_and_id raw_{};
};

inline Context::Context(const Info &parent, const char *name, Location at)
    : Context(&parent.raw(), nullptr, name, at) {}
inline Context::Context(const NameAndId &parent, const char *name, Location at)
    : Context(nullptr, &parent.raw(), name, at) {}

// Where a dump belongs: a kind, by default at the current position and under the thread's scope.
class Site {
  public:
    constexpr Site(Kind kind) : kind_(static_cast<llmdump_kind>(kind)) {}

    LLMDUMP_PRIVATE_MUST_USE Site at(const llmdump_position &where) const {
        return {kind_, flags_ | LLMDUMP_SITE_POSITION, where.sequence, where.step, where.chunk, info_, handle_};
    }
    LLMDUMP_PRIVATE_MUST_USE Site chunk(std::uint64_t index) const {
        return {kind_, flags_ | LLMDUMP_SITE_CHUNK, sequence_, step_, index, info_, handle_};
    }
    LLMDUMP_PRIVATE_MUST_USE Site under(const Info &info) const {
        return {kind_, flags_, sequence_, step_, chunk_, &info.raw(), nullptr};
    }
    LLMDUMP_PRIVATE_MUST_USE Site under(const NameAndId &handle) const {
        return {kind_, flags_, sequence_, step_, chunk_, nullptr, &handle.raw()};
    }
    // A site borrows its context, and LLMDUMP keeps the site for longer than a temporary lives.
    Site under(const Info &&) const = delete;
    Site under(const NameAndId &&) const = delete;

    bool may_dump() const { return llmdump_may_dump(kind_); }
    // Made only once the gate is open, so that a site which is off stays in registers.
    llmdump_site raw() const {
        return {sizeof(llmdump_site), kind_, flags_, {sequence_, step_, chunk_}, info_, handle_};
    }

  private:
    constexpr Site(llmdump_kind kind, std::uint32_t flags, std::uint32_t sequence, std::uint64_t step,
                   std::uint64_t index, const llmdump_info *info, const llmdump_name_and_id *handle)
        : kind_(kind), flags_(flags), sequence_(sequence), step_(step), chunk_(index), info_(info), handle_(handle) {}

    llmdump_kind kind_;
    std::uint32_t flags_ = 0;
    std::uint32_t sequence_ = 0;
    std::uint64_t step_ = 0;
    std::uint64_t chunk_ = 0;
    const llmdump_info *info_ = nullptr;
    const llmdump_name_and_id *handle_ = nullptr;
};

inline llmdump_position position() {
    llmdump_position now{};
    llmdump_get_position(&now);
    return now;
}

// Stops dumping so that the run keeps what it has. See `llmdump_stop`.
inline llmdump_result stop() { return llmdump_stop(); }

inline bool enabled(Kind kind) { return LLMDUMP_ENABLED(static_cast<llmdump_kind>(kind)); }

// Whether a dump of this name would be taken.
inline bool wants(const Site &site, Text name) {
    if (!site.may_dump()) {
        return false;
    }
    const llmdump_site raw = site.raw();
    return llmdump_wants(&raw, name.data(), name.length());
}

// As `wants`, without the name filter.
inline bool enabled(const Site &site) { return wants(site, Text(nullptr, 0)); }

// Dumps text, a number, a vector or array of numbers, a Tensor, `bytes(...)` or `list(...)`.
// A failure is also counted in the run and logged, so it is safe to ignore.
template <class T>
llmdump_result dump(const Site &site, Text name, const T &what) {
    if (!site.may_dump()) {
        return LLMDUMP_OK;
    }
    const llmdump_site raw = site.raw();
    const Value &value = detail::to_value(what);
    const llmdump_tensor tensor = value.tensor.raw();
    return llmdump_dump(&raw, name.data(), name.length(), value.form, &tensor);
}

LLMDUMP_PRIVATE_END_VARIANT
}  // namespace llmdump

// A statement that takes the arguments of `llmdump::dump`. While off, it evaluates only the site.
#define LLMDUMP(site, ...)                                            \
    do {                                                              \
        const auto llmdump_private_site = (site);                     \
        if (::llmdump::enabled(llmdump_private_site)) {               \
            (void)::llmdump::dump(llmdump_private_site, __VA_ARGS__); \
        }                                                             \
    } while (0)

#endif  // LLMDUMP_HPP
