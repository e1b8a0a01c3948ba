#include "baseline.h"

#include <filesystem>
#include <fstream>

Baseline &Baseline::instance() {
    static Baseline only;
    return only;
}

void Baseline::configure(int level, const std::string &folder) {
    level_ = level;
    folder_ = folder;
}

Baseline &Baseline::setKindLevel(int level) {
    kindLevel_ = level;
    return *this;
}

void Baseline::setStep(std::size_t step) { step_ = step; }

void Baseline::setChunk(std::size_t chunk) { chunk_ = chunk; }

void Baseline::fromBinary(const std::string &name, const void *data, std::size_t bytes) const {
    if (level_ < kindLevel_) {
        return;
    }
    const auto folder =
        std::filesystem::path(folder_) / "inference" / std::to_string(step_) / ("chunk_" + std::to_string(chunk_));
    if (!std::filesystem::exists(folder)) {
        std::filesystem::create_directories(folder);
    }
    std::fstream file(folder / (name + ".bin"), std::ios::out | std::ios::binary);
    file.write(static_cast<const char *>(data), static_cast<std::streamsize>(bytes));
}
