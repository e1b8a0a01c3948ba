// What llmdump.hpp and llmdump/mtk/dump.h have promised to source code. A release adds lines here, and changes none.

#include <llmdump/mtk/dump.h>

#define GIVES(type, ...) static_assert(std::is_same<decltype(__VA_ARGS__), type>::value, #__VA_ARGS__)
#define MADE_FROM(...) static_assert(std::is_constructible<__VA_ARGS__>::value, #__VA_ARGS__)
#define CONVERTS(...) static_assert(std::is_convertible<__VA_ARGS__>::value, #__VA_ARGS__)
#define EQUALS(name, number) static_assert(static_cast<int>(name) == (number), #name)

using namespace llmdump;
using Floats = std::vector<float>;
using Chars = const char *;

// Only for `decltype`.
template <class T>
T &a();

EQUALS(Kind::Prompt, 0);
EQUALS(Kind::Inputs, 1);
EQUALS(Kind::ChunkOutput, 2);
EQUALS(Kind::Cache, 3);
EQUALS(Kind::Response, 4);
EQUALS(dtype_of<bool>(), LLMDUMP_DTYPE_BOOL);

CONVERTS(Chars, Text);
CONVERTS(std::string, Text);
MADE_FROM(Text, Chars, std::size_t);
GIVES(Chars, a<const Text>().data());
GIVES(std::size_t, a<const Text>().length());

MADE_FROM(Axes);
MADE_FROM(Axes, int, std::size_t, std::int64_t);
MADE_FROM(Axes, const int *, std::size_t);
CONVERTS(std::vector<int>, Axes);
GIVES(const std::int64_t *, a<const Axes>().data());
GIVES(std::size_t, a<const Axes>().rank());

MADE_FROM(Tensor, llmdump_dtype, const void *, std::size_t, Axes);
MADE_FROM(Tensor, const float *, std::size_t, Axes);
MADE_FROM(Tensor, Floats, Axes);
GIVES(Tensor, a<const Tensor>().with_dtype_code(1).with_strides({1, 2}));
GIVES(Tensor, a<const Tensor>().with_quantization(0.5F).with_quantization(0.5F, 1));
GIVES(Tensor, a<const Tensor>().with_quantization(0, a<const float *>(), a<const std::int32_t *>(), 2));
GIVES(Tensor, a<const Tensor>().with_tokens(0, 0).with_tokens(0, 0, 1).with_tokens(0, 0, 1, 1));
GIVES(Tensor, a<const Tensor>().with_written(0, 1));
GIVES(llmdump_tensor, a<const Tensor>().raw());

GIVES(llmdump_form, Value::form);
GIVES(Tensor, Value::tensor);
GIVES(Value, bytes(a<const void *>(), 1));
GIVES(Value, list(a<const float *>(), 1));
GIVES(std::string, to_string(1) + to_string(1, 3) + to_string(1, 3, LLMDUMP_PRINT_NESTED));

GIVES(Location, Location::here());
GIVES(Location, Location{"function", "file", 1});
GIVES(Chars, Location::function);
GIVES(Chars, Location::file);
GIVES(std::uint32_t, Location::line);

MADE_FROM(Context);
CONVERTS(Chars, Context);
CONVERTS(std::string, Context);
MADE_FROM(Context, Chars, Location);
MADE_FROM(Context, const Info &, Chars, Location);
MADE_FROM(Context, const Info &, std::string);
MADE_FROM(Context, NameAndId, Chars, Location);
MADE_FROM(Context, NameAndId, std::string);
GIVES(std::string, a<const Context>().path());
GIVES(const llmdump_context &, a<const Context>().raw());

CONVERTS(Chars, ContextValue);
CONVERTS(std::string, ContextValue);
CONVERTS(bool, ContextValue);
CONVERTS(std::uint64_t, ContextValue);
CONVERTS(double, ContextValue);
CONVERTS(Floats, ContextValue);
CONVERTS(std::vector<ContextValue>, ContextValue);
CONVERTS(std::initializer_list<ContextValue>, ContextValue);
MADE_FROM(MapEntry, Chars, ContextValue);
GIVES(ContextValue, map({{"key", 1}}));
GIVES(ContextValue, map(a<const MapEntry *>(), 1));
GIVES(const llmdump_context_value &, a<const ContextValue>().raw());

MADE_FROM(Info, Context);
MADE_FROM(Info, Context, Chars);
MADE_FROM(Scope, Context);
MADE_FROM(Scope, Context, Chars);
CONVERTS(Scope &, Info &);
GIVES(llmdump_result, a<Info>().set("key", 1));
GIVES(std::uint64_t, a<const Info>().id());
GIVES(std::string, a<const Info>().path());
GIVES(const llmdump_info &, a<const Info>().raw());
GIVES(llmdump_info &, a<Info>().raw());

MADE_FROM(NameAndId);
MADE_FROM(NameAndId, Chars);
MADE_FROM(NameAndId, Chars, std::uint64_t, Chars);
MADE_FROM(NameAndId, const Info &);
MADE_FROM(NameAndId, const Info &, Chars);
MADE_FROM(NameAndId, NameAndId, Chars);
GIVES(std::uint64_t, a<const NameAndId>().id());
GIVES(std::string, a<const NameAndId>().path());
GIVES(const llmdump_name_and_id &, a<const NameAndId>().raw());

CONVERTS(Kind, Site);
GIVES(Site, a<const Site>().at(position()).chunk(1).under(a<const Info>()).under(a<const NameAndId>()));
GIVES(bool, a<const Site>().may_dump());
GIVES(llmdump_site, a<const Site>().raw());
GIVES(llmdump_position, position());
GIVES(bool, enabled(Kind::Cache));
GIVES(bool, enabled(a<const Site>()));
GIVES(bool, wants(a<const Site>(), "name"));
GIVES(llmdump_result, dump(a<const Site>(), "name", 1));
GIVES(llmdump_result, stop());

EQUALS(DumpType::PROMPT, 0);
EQUALS(DumpType::INPUTS, 1);
EQUALS(DumpType::CHUNK_OUT, 2);
EQUALS(DumpType::CACHE, 3);
EQUALS(DumpType::RESPONSE, 4);
GIVES(DumpHandler &, DumpHandler::instance().setDumpType(DumpType::CACHE).setIndex(1).setChunkIndex(1));
GIVES(DumpHandler &, SET_DUMP_INDEX(1));
GIVES(DumpHandler &, SET_DUMP_CHUNK_INDEX(1));
GIVES(bool, SHOULD_DUMP(CACHE));

template <class Handler>
void use_handler(const Handler &handler) {
    GIVES(bool, handler.isEnabled());
    handler.fromString("name", "text");
    handler.fromValue("name", 1);
    handler.fromVector("name", Floats());
    handler.fromBinary("name", "bytes", 5);
}

template <class... Values>
bool dumps_each(const Values &...values) {
    return std::vector<llmdump_result>{dump(Kind::Inputs, "name", values)...} ==
           std::vector<llmdump_result>(sizeof...(values), LLMDUMP_OK);
}

int main() {
    const Floats none;
    use_handler(DUMP(INPUTS));
    use_handler(DumpHandler::instance());
    LLMDUMP(Kind::Inputs, "name", 1);
    return dumps_each("text", std::string(), Text(""), true, 1, 0.5, none, std::array<int, 1>(), Tensor(none, {0}),
                      bytes("", 0))
               ? 0
               : 1;
}
