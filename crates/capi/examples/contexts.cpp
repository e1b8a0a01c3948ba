// Debug contexts that dumps carry. With LLMDUMP_LEVEL=2 it prints:
//> model/layer0
//> model/layer1

#include <llmdump.hpp>

#include <cstdio>

int main() {
    llmdump_streamer_open_file("contexts.json", LLMDUMP_STREAM_JSON);  // optional: dumps keep their contexts without it
    llmdump::Scope model("model");
    for (int index = 0; index < 2; ++index) {
        llmdump::Scope layer("layer" + std::to_string(index));
        layer.set("attention", llmdump::map({{"heads", 9}, {"shape", {1, 576}}}));
        LLMDUMP(llmdump::Kind::Inputs, "x", index);
        std::puts(layer.path().c_str());
    }
}
