// Dumping through llmdump.hpp.

#include <llmdump.hpp>

#include "check.h"

namespace {

using llmdump::Kind;
using llmdump::Site;
using llmdump::Tensor;

void values() {
    const std::array<std::uint8_t, 2> pair = {{1, 2}};
    const double doubles[] = {0.5};
    llmdump_set_position(1, 2);
    const llmdump_position queued = llmdump::position();
    LLMDUMP(Kind::Prompt, "literal", "text");
    LLMDUMP(Kind::Prompt, std::string("string"), std::string("more"));
    LLMDUMP(Kind::Inputs, "float", 0.1F);
    LLMDUMP(Kind::Inputs, "largest", UINT64_MAX);
    LLMDUMP(Kind::Inputs, "truth", true);
    LLMDUMP(Kind::Inputs, "vector", std::vector<short>{1, -2});
    LLMDUMP(Kind::Inputs, "array", pair);
    LLMDUMP(Kind::Inputs, "list", llmdump::list(doubles, 1));
    llmdump_set_step(3);
    LLMDUMP(Site(Kind::ChunkOutput).chunk(8), "bytes", llmdump::bytes("abc", 3));
    CHECK_OK(llmdump::dump(Site(Kind::Cache).at(queued), "queued", 5));
#if __cplusplus >= 201703L
    LLMDUMP(Kind::Prompt, std::string_view("viewed", 4), std::string_view("partly", 4));
#else
    LLMDUMP(Kind::Prompt, llmdump::Text("viewed", 4), llmdump::Text("partly", 4));
#endif
}

void tensors() {
    const std::vector<std::int16_t> six = {0, 1, 2, 3, 4, 5};
    const std::size_t rows = 2;
    const float scales[] = {1, 2, 4};
    // A copy outlives the temporary that it was made from.
    const Tensor kept = Tensor(six, {rows, 3}).with_quantization(0.5F, 3).with_tokens(1, 10, 0, 1);
    CHECK_OK(llmdump::dump(Kind::Inputs, "quantized", kept));
    CHECK_OK(llmdump::dump(Kind::Inputs, "written", kept.with_written(1, 2)));
    CHECK(llmdump::dump(Kind::Inputs, "written past the end", kept.with_written(2, 2)) == LLMDUMP_BAD_TENSOR);
    LLMDUMP(Kind::Inputs, "transposed",
            Tensor(six, {3, 2}).with_strides({1, 3}).with_quantization(0, scales, nullptr, 3));
    LLMDUMP(Kind::Inputs, "half",
            Tensor(LLMDUMP_DTYPE_GGML, six.data(), 12, std::vector<int>{6}).with_dtype_code(1));
    LLMDUMP(Kind::Inputs, "scalar", Tensor(six.data(), 1, {}));

    CHECK_FAILS(LLMDUMP_BAD_TENSOR, "more bytes", llmdump::dump(Kind::Inputs, "x", Tensor(six, {7})));
    CHECK_FAILS(LLMDUMP_BAD_TENSOR, "strides",
                llmdump::dump(Kind::Inputs, "x", Tensor(six, {3, 2}).with_strides({1})));
    CHECK_FAILS(LLMDUMP_BAD_TENSOR, "over 8", llmdump::dump(Kind::Inputs, "x", Tensor(six, std::vector<int>(9, 1))));
    CHECK(llmdump::wants(Kind::Inputs, "x") && !llmdump::wants(Kind::Cache, "x"));
}

void off_skips_arguments() {
    int evaluated = 0;
    LLMDUMP(Kind::Prompt, "x", ++evaluated);
    LLMDUMP(Site(Kind::Cache).chunk(1), "x", ++evaluated);
    CHECK(evaluated == 0 && !llmdump::enabled(Kind::Inputs));
}

}  // namespace

RUN_SCENARIOS(SCENARIO(values), SCENARIO(tensors), SCENARIO(off_skips_arguments))
