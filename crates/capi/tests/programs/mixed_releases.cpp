// One program of two objects: this file with an earlier release's headers and -DEARLIER, and with today's. The linker
// keeps one copy of each inline function, so a class whose layout has changed must have a name of its own.

#include <llmdump.hpp>

#include "check.h"

static void dump_each_form(const std::string &prefix) {
    const std::vector<float> values = {1, 2, 3, 4, 5, 6};
    const llmdump::Tensor tensor = llmdump::Tensor(values, {2, 3}).with_tokens(0, 0);
    const llmdump::Scope scope(prefix);
    CHECK_OK(llmdump::dump(llmdump::Kind::Inputs, prefix + "tensor", tensor));
    CHECK_OK(llmdump::dump(llmdump::Kind::Inputs, prefix + "text", "Hello"));
    CHECK_OK(llmdump::dump(llmdump::Kind::Inputs, prefix + "number", 7));
    CHECK_OK(llmdump::dump(llmdump::Kind::Inputs, prefix + "list", values));
    CHECK_OK(llmdump::dump(llmdump::Kind::Inputs, prefix + "bytes", llmdump::bytes("abc", 3)));
    CHECK(llmdump::to_string(tensor) == "tensor(sizes=[2, 3], [1., 2., 3., 4., 5., 6.])");
}

void dump_as_earlier();

#ifdef EARLIER
void dump_as_earlier() { dump_each_form("earlier_"); }
#else
int main() {
    dump_as_earlier();
    dump_each_form("today_");
    CHECK(status_now().dumps == 10);
}
#endif
