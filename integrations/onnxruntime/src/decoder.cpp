// Runs SmolLM2 from GenAI's builder, with f32 activations, in plain ONNX Runtime.

#include <llmdump_onnxruntime.h>
#include <onnxruntime_cxx_api.h>

#include <array>

#include "runner.h"

namespace llmdump_taps {
namespace {

Ort::Session open_session(const std::string &path) {
    static const Ort::Env environment;
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1);
    Ort::ThrowOnError(llmdump_onnxruntime_register(options, OrtGetApiBase()));
    return {environment, path.c_str(), options};
}

class OnnxDecoder : public Decoder {
public:
    explicit OnnxDecoder(const std::string &path) : session_(open_session(path)) {
        const std::string past = "past_key_values";
        const std::vector<std::string> names = session_.GetInputNames();
        for (size_t input = 0; input < names.size(); ++input) {
            if (names[input].rfind(past, 0) == 0) {
                caches_.push_back({names[input], "present" + names[input].substr(past.size()), Ort::Value(nullptr)});
                heads_ = session_.GetInputTypeInfo(input).GetTensorTypeAndShapeInfo().GetShape().at(1);
            }
        }
    }

    void feed(const std::vector<int32_t> &tokens, int64_t first, std::vector<float> &logits) override {
        std::vector<int64_t> ids(tokens.begin(), tokens.end());
        std::vector<int64_t> mask(static_cast<size_t>(first) + ids.size(), 1);
        Ort::IoBinding binding(session_);
        binding.BindInput("input_ids", row_of(ids));
        binding.BindInput("attention_mask", row_of(mask));
        binding.BindOutput("logits", memory_);
        for (Cache &cache : caches_) {
            if (first == 0) {
                const std::array<int64_t, 4> empty{1, heads_, 0, head_dim};
                cache.value = Ort::Value::CreateTensor<float>(allocator_, empty.data(), empty.size());
            }
            binding.BindInput(cache.past.c_str(), cache.value);
            binding.BindOutput(cache.present.c_str(), memory_);
        }
        session_.Run(Ort::RunOptions(), binding);

        std::vector<Ort::Value> outputs = binding.GetOutputValues();
        for (size_t cache = 0; cache < caches_.size(); ++cache) {
            caches_[cache].value = std::move(outputs[1 + cache]);
        }
        const auto info = outputs[0].GetTensorTypeAndShapeInfo();
        if (info.GetElementType() != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) {
            throw std::runtime_error("the logits are not f32");
        }
        const float *end = outputs[0].GetTensorData<float>() + info.GetElementCount();
        logits.assign(end - info.GetShape().back(), end);
    }

private:
    // SmolLM2's. The builder leaves it out of the graph's shapes.
    static constexpr int64_t head_dim = 64;

    struct Cache {
        std::string past, present;
        Ort::Value value;
    };

    Ort::Value row_of(std::vector<int64_t> &values) const {
        const std::array<int64_t, 2> shape{1, static_cast<int64_t>(values.size())};
        return Ort::Value::CreateTensor(memory_, values.data(), values.size(), shape.data(), shape.size());
    }

    Ort::Session session_;
    Ort::AllocatorWithDefaultOptions allocator_;
    Ort::MemoryInfo memory_ = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    std::vector<Cache> caches_;
    int64_t heads_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> load_decoder(const std::string &path) {
    return std::make_unique<OnnxDecoder>(path);
}

}  // namespace llmdump_taps
