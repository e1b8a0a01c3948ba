// Runs a model from litert-torch's export_hf, with one length of prefill, through LiteRT's CompiledModel.

#include <llmdump_litert.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <stdexcept>

#include "litert_api.h"
#include "runner.h"

namespace llmdump_taps {
namespace {

using Owned = std::shared_ptr<void>;

void check(int status) {
    if (status != 0) {
        throw std::runtime_error("LiteRT gave status " + std::to_string(status));
    }
}

// The result that a function leaves in its last argument.
template <class Result = Handle, class Function, class... Arguments>
Result get(Function function, Arguments... arguments) {
    Result result{};
    check(function(arguments..., &result));
    return result;
}

struct Buffer {
    Owned handle;
    TensorType type;

    size_t inner(size_t axis) const { return static_cast<size_t>(type.dimensions.at(type.rank - 1 - axis)); }

    template <class T, class Use>
    void with_memory(Use use) const {
        void *memory = nullptr;
        check(LiteRtLockTensorBuffer(handle.get(), &memory, to_read_and_write));
        use(static_cast<T *>(memory));
        check(LiteRtUnlockTensorBuffer(handle.get()));
    }
};

// A signature's inputs, or its outputs.
struct Side {
    std::map<std::string, Buffer> named;
    std::vector<Handle> in_order;
};

struct Signature {
    size_t index = 0;
    Side inputs, outputs;
};

class CompiledDecoder : public Decoder {
public:
    explicit CompiledDecoder(const std::string &path)
        : model_(get(LiteRtCreateModelFromFile, environment_.get(), path.c_str()), LiteRtDestroyModel) {
        check(LiteRtSetOptionsHardwareAccelerators(options_.get(), on_cpu));
        compiled_ = Owned(get(LiteRtCreateCompiledModel, environment_.get(), model_.get(), options_.get()),
                          LiteRtDestroyCompiledModel);
        for (size_t index = 0; index < get<size_t>(LiteRtGetNumModelSignatures, model_.get()); ++index) {
            Handle signature = get(LiteRtGetModelSignature, model_.get(), index);
            const std::string key = get<const char *>(LiteRtGetSignatureKey, signature);
            (key == "decode" ? decode_ : prefill_) = {index, make_side(signature, index, true),
                                                      make_side(signature, index, false)};
        }
    }

    // A prefill gives no logits, so the last token goes to the signature that decodes.
    void feed(const std::vector<int32_t> &tokens, int64_t first, std::vector<float> &logits) override {
        const size_t most = prefill_.inputs.named.at("tokens").inner(0);
        for (size_t done = 0; done < tokens.size();) {
            const size_t before_last = tokens.size() - 1 - done;
            const size_t count = std::clamp<size_t>(before_last, 1, most);
            run(before_last > 0 ? prefill_ : decode_, &tokens[done], count, static_cast<size_t>(first) + done);
            done += count;
        }
        const Buffer &output = decode_.outputs.named.at("logits");
        output.with_memory<float>([&](const float *values) { logits.assign(values, values + output.inner(0)); });
    }

private:
    // A cache is one buffer, which every signature reads and writes.
    Side make_side(Handle signature, size_t index, bool is_input) {
        const auto count = is_input ? LiteRtGetNumSignatureInputs : LiteRtGetNumSignatureOutputs;
        const auto name_of = is_input ? LiteRtGetSignatureInputName : LiteRtGetSignatureOutputName;
        const auto tensor_of = is_input ? LiteRtGetSignatureInputTensorByIndex : LiteRtGetSignatureOutputTensorByIndex;
        const auto needs_of =
            is_input ? LiteRtGetCompiledModelInputBufferRequirements : LiteRtGetCompiledModelOutputBufferRequirements;
        Side side;
        for (size_t number = 0; number < get<size_t>(count, signature); ++number) {
            const std::string name = get<const char *>(name_of, signature, number);
            Buffer &buffer = side.named[name];
            buffer.type = get<TensorType>(LiteRtGetRankedTensorType, get(tensor_of, signature, number));
            Owned &memory = name.rfind("kv_cache", 0) == 0 ? caches_[name] : buffer.handle;
            if (!memory) {
                memory = Owned(get(LiteRtCreateManagedTensorBufferFromRequirements, environment_.get(), &buffer.type,
                                   get(needs_of, compiled_.get(), index, number)),
                               LiteRtDestroyTensorBuffer);
                check(LiteRtClearTensorBuffer(memory.get()));
            }
            buffer.handle = memory;
            side.in_order.push_back(memory.get());
        }
        return side;
    }

    void run(Signature &signature, const int32_t *tokens, size_t count, size_t first) {
        const auto &inputs = signature.inputs.named;
        const size_t rows = inputs.at("tokens").inner(0);
        const size_t cells = inputs.at("mask").inner(0);
        if (first + rows > cells) {
            throw std::length_error("the cache has only " + std::to_string(cells) + " positions");
        }
        inputs.at("tokens").with_memory<int32_t>(
            [&](int32_t *ids) { std::fill(std::copy_n(tokens, count, ids), ids + rows, 0); });
        inputs.at("input_pos").with_memory<int32_t>(
            [&](int32_t *positions) { std::iota(positions, positions + rows, static_cast<int32_t>(first)); });
        inputs.at("mask").with_memory<float>([&](float *mask) {
            for (size_t row = 0; row < rows; ++row, mask += cells) {
                std::fill(std::fill_n(mask, first + row + 1, 0.0F), mask + cells, -1e30F);
            }
        });
        check(LiteRtRunCompiledModel(compiled_.get(), signature.index, inputs.size(), signature.inputs.in_order.data(),
                                     signature.outputs.named.size(), signature.outputs.in_order.data()));
        dump(signature.outputs.named, tokens, count, static_cast<int64_t>(first));
    }

    // All that an app adds.
    void dump(const std::map<std::string, Buffer> &outputs, const int32_t *tokens, size_t count, int64_t first) {
        const auto states = outputs.find("tapped_states");
        if (states == outputs.end() || !llmdump_litert_step(tap_.get(), tokens, count, first)) {
            return;
        }
        states->second.with_memory<float>([&](const float *values) {
            llmdump_litert_dump_states(tap_.get(), values, states->second.type.dimensions.data());
        });
        if (const auto logits = outputs.find("logits"); logits != outputs.end()) {
            logits->second.with_memory<float>(
                [&](const float *values) { llmdump_litert_dump_logits(tap_.get(), values, logits->second.inner(0)); });
        }
    }

    Owned environment_{get(LiteRtCreateEnvironment, 0, nullptr), LiteRtDestroyEnvironment};
    Owned options_{get(LiteRtCreateOptions), LiteRtDestroyOptions};
    Owned model_, compiled_;
    std::map<std::string, Owned> caches_;
    Signature prefill_, decode_;
    std::shared_ptr<llmdump_litert_tap> tap_{llmdump_litert_create(), llmdump_litert_free};
};

}  // namespace

std::unique_ptr<Decoder> load_decoder(const std::string &path) {
    return std::make_unique<CompiledDecoder>(path);
}

}  // namespace llmdump_taps
