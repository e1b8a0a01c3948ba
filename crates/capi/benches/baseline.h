// The usual way to dump, which the benchmark measures llmdump against.

#ifndef LLMDUMP_BENCH_BASELINE_H
#define LLMDUMP_BENCH_BASELINE_H

#include <cstddef>
#include <string>

// A singleton whose methods are out of line and take each name as a std::string.
class Baseline {
  public:
    static Baseline &instance();

    void configure(int level, const std::string &folder);
    Baseline &setKindLevel(int level);
    void setStep(std::size_t step);
    void setChunk(std::size_t chunk);
    // Checks the folder, then writes the file through one fstream.
    void fromBinary(const std::string &name, const void *data, std::size_t bytes) const;

  private:
    int level_ = 0;
    int kindLevel_ = 1;
    std::size_t step_ = 0;
    std::size_t chunk_ = 0;
    std::string folder_;
};

#endif
