// A tensor as an NPU keeps it: in f16, or in integers with one scale that was fixed by calibration.

#ifndef LLMDUMP_STAND_IN_BUFFER_H
#define LLMDUMP_STAND_IN_BUFFER_H

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

class Buffer {
  public:
    explicit Buffer(std::string dtype) : dtype_(std::move(dtype)) {}

    // Ends the calibration. Until then, values are kept as they are.
    void fix_scale() { scale_ = 1.25F * largest_ / most(); }

    float rounded(float value) {
        if (scale_ == 0) {
            largest_ = std::max(largest_, std::abs(value));
            return value;
        }
        const float step = dtype_ == "f16" ? std::ldexp(1.0F, exponent(value) - 10) : scale_;
        return std::clamp(std::nearbyint(value / step), -most(), most()) * step;
    }

    // `value` has been rounded.
    void append(float value, std::vector<std::uint8_t> &bytes) const {
        const long bits = dtype_ == "f16" ? f16_bits(value) : std::lround(value / scale_);
        bytes.push_back(static_cast<std::uint8_t>(bits));
        if (dtype_ != "i8") {
            bytes.push_back(static_cast<std::uint8_t>(bits >> 8));
        }
    }

  private:
    float most() const { return dtype_ == "i8" ? 127 : 32767; }
    static int exponent(float value) { return value == 0 ? -14 : std::max(std::ilogb(value), -14); }

    static long f16_bits(float value) {
        const long size = (exponent(value) + 14L) * 1024 + std::lround(std::ldexp(std::abs(value), 10 - exponent(value)));
        return std::min(size, 0x7c00L) | (value < 0 ? 0x8000 : 0);
    }

    std::string dtype_;
    float largest_ = 0;
    float scale_ = 0;
};

#endif
