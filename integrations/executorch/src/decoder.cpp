// Runs a program from export_llm that has a cache, dynamic shapes and f32 logits.

#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/extension/threadpool/threadpool_guard.h>

#include <stdexcept>

#include "runner.h"

namespace llmdump_taps {
namespace {

using executorch::aten::ScalarType;
using executorch::extension::from_blob;

class ProgramDecoder : public Decoder {
public:
    explicit ProgramDecoder(const std::string &path) : module_(path) {}

    void feed(const std::vector<int32_t> &tokens, int64_t first, std::vector<float> &logits) override {
        const executorch::extension::threadpool::NoThreadPoolGuard on_this_thread;
        std::vector<int64_t> ids(tokens.begin(), tokens.end());
        const auto row = from_blob(ids.data(), {1, static_cast<int>(ids.size())}, ScalarType::Long);
        const auto position = from_blob(&first, {1}, ScalarType::Long);
        const auto outputs = module_.forward({row, position});
        if (!outputs.ok()) {
            throw std::runtime_error("ExecuTorch gave error " + std::to_string(static_cast<int>(outputs.error())));
        }
        const auto &output = outputs->at(0).toTensor();
        if (output.scalar_type() != ScalarType::Float) {
            throw std::runtime_error("the logits are not f32");
        }
        const float *end = output.const_data_ptr<float>() + output.numel();
        logits.assign(end - output.size(output.dim() - 1), end);
    }

private:
    executorch::extension::Module module_;
};

}  // namespace

std::unique_ptr<Decoder> load_decoder(const std::string &path) {
    return std::make_unique<ProgramDecoder>(path);
}

}  // namespace llmdump_taps
