// What the program in runner.cpp needs of a runtime. Failures are exceptions.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace llmdump_taps {

// A model, with or without taps, that computes on the calling thread alone.
class Decoder {
public:
    virtual ~Decoder() = default;

    // Feeds tokens from position `first` on, and leaves the last one's logits in `logits`.
    virtual void feed(const std::vector<int32_t> &tokens, int64_t first, std::vector<float> &logits) = 0;
};

std::unique_ptr<Decoder> load_decoder(const std::string &path);

}  // namespace llmdump_taps
