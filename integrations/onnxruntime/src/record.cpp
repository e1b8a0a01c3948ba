// The operator `llmdump.Record`. It runs once a step, after the logits, and makes nothing that the model uses.
//
// Its inputs are the tokens, a tensor that ends in the last token's position, the logits, the first layer's input,
// each layer's output, and perhaps each layer's keys and values. The attribute `layers` says how many layers there are.

#include <llmdump_onnxruntime.h>

#include <array>
#include <optional>
#include <string>

#include "recorder.h"

namespace {

// The first with operators that return a status. Later runtimes still offer it.
constexpr uint32_t api_version = 16;

enum Input : size_t { Tokens, Positions, Logits, FirstState };

// Set once, before any kernel is made.
const OrtApi *api = nullptr;
const char *runtime_version = "";

// A tap must not fail the model's step, so errors end here.
bool succeeded(OrtStatus *status) {
    api->ReleaseStatus(status);
    return status == nullptr;
}

struct View {
    ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    void *data = nullptr;
    std::array<int64_t, 4> shape{};
    size_t rank = 0;
    size_t count = 0;

    // With axes counted from the innermost, and 1 for those that it lacks.
    int64_t inner(size_t axis) const { return axis < rank ? shape.at(rank - 1 - axis) : 1; }

    std::optional<llmdump_dtype> float_type() const {
        switch (type) {
        case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
            return LLMDUMP_DTYPE_F32;
        case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16:
            return LLMDUMP_DTYPE_F16;
        case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16:
            return LLMDUMP_DTYPE_BF16;
        default:
            return std::nullopt;
        }
    }

    // Calls `use` with its integers, if that is what it holds.
    template <class Use>
    void with_integers(Use use) const {
        if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 && count > 0) {
            use(static_cast<const int64_t *>(data));
        } else if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32 && count > 0) {
            use(static_cast<const int32_t *>(data));
        }
    }
};

// Of no type if it cannot be read.
View view_of(const OrtKernelContext *context, size_t index) {
    const OrtValue *value = nullptr;
    OrtTensorTypeAndShapeInfo *info = nullptr;
    if (!succeeded(api->KernelContext_GetInput(context, index, &value)) || value == nullptr ||
        !succeeded(api->GetTensorTypeAndShape(value, &info))) {
        return {};
    }
    View view;
    const bool is_read = succeeded(api->GetTensorElementType(info, &view.type)) &&
                         succeeded(api->GetTensorShapeElementCount(info, &view.count)) &&
                         succeeded(api->GetDimensionsCount(info, &view.rank)) && view.rank <= view.shape.size() &&
                         succeeded(api->GetDimensions(info, view.shape.data(), view.rank)) &&
                         succeeded(api->GetTensorMutableData(const_cast<OrtValue *>(value), &view.data));
    api->ReleaseTensorTypeAndShapeInfo(info);
    return is_read ? view : View{};
}

class Kernel {
public:
    explicit Kernel(size_t layers) : layers_(layers) {}

    void compute(const OrtKernelContext *context) {
        const View tokens = view_of(context, Tokens);
        const View positions = view_of(context, Positions);
        const int64_t count = tokens.inner(0);
        if (tokens.count != static_cast<size_t>(count)) {
            recorder_.skip("a step had a batch of several sequences");
            return;
        }
        int64_t last = -1;
        positions.with_integers([&](const auto *values) { last = values[positions.count - 1]; });
        llmdump_taps::Step step;
        tokens.with_integers([&](const auto *values) { step = recorder_.begin(values, count, last + 1 - count); });
        if (step.is_wanted()) {
            dump(context, step);
        }
    }

private:
    void dump(const OrtKernelContext *context, const llmdump_taps::Step &step) const {
        llmdump_set_fact("model.layers", std::to_string(layers_).c_str());
        size_t inputs = 0;
        succeeded(api->KernelContext_GetInputCount(context, &inputs));
        const size_t first_cache = FirstState + layers_ + 1;
        for (size_t index = FirstState; index < inputs; ++index) {
            const View view = view_of(context, index);
            const auto dtype = view.float_type();
            if (dtype && index < first_cache) {
                step.dump_state(static_cast<int64_t>(index - FirstState),
                                {*dtype, view.data, view.inner(1), view.inner(0)});
            } else if (dtype) {
                const size_t cache = index - first_cache;
                step.dump_cache(static_cast<int64_t>(cache / 2), cache % 2 == 0 ? "k" : "v",
                                {*dtype, view.data, view.inner(2), view.inner(1), view.inner(0)});
            }
        }
        const View logits = view_of(context, Logits);
        if (const auto dtype = logits.float_type()) {
            step.dump_logits({*dtype, logits.data, logits.inner(1), logits.inner(0)});
        }
    }

    size_t layers_;
    llmdump_taps::Recorder recorder_{"onnxruntime", runtime_version};
};

OrtCustomOp describe_operator() {
    OrtCustomOp op{};
    op.version = api_version;
    op.GetName = [](const OrtCustomOp *) { return "Record"; };
    op.GetExecutionProviderType = [](const OrtCustomOp *) -> const char * { return nullptr; };

    op.GetInputTypeCount = [](const OrtCustomOp *) -> size_t { return 1; };
    op.GetInputType = [](const OrtCustomOp *, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; };
    op.GetInputCharacteristic = [](const OrtCustomOp *, size_t) { return INPUT_OUTPUT_VARIADIC; };
    op.GetInputMemoryType = [](const OrtCustomOp *, size_t) { return OrtMemTypeDefault; };
    op.GetVariadicInputMinArity = [](const OrtCustomOp *) { return static_cast<int>(FirstState); };
    op.GetVariadicInputHomogeneity = [](const OrtCustomOp *) { return 0; };

    // A node must have an output. This one is empty.
    op.GetOutputTypeCount = [](const OrtCustomOp *) -> size_t { return 1; };
    op.GetOutputType = [](const OrtCustomOp *, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; };
    op.GetOutputCharacteristic = [](const OrtCustomOp *, size_t) { return INPUT_OUTPUT_REQUIRED; };
    op.GetVariadicOutputMinArity = [](const OrtCustomOp *) { return 1; };
    op.GetVariadicOutputHomogeneity = [](const OrtCustomOp *) { return 1; };

    op.CreateKernelV2 = [](const OrtCustomOp *, const OrtApi *, const OrtKernelInfo *info, void **kernel) {
        int64_t layers = 0;
        OrtStatus *status = api->KernelInfoGetAttribute_int64(info, "layers", &layers);
        *kernel = status == nullptr ? new Kernel(static_cast<size_t>(layers)) : nullptr;
        return status;
    };
    op.KernelComputeV2 = [](void *kernel, OrtKernelContext *context) {
        static_cast<Kernel *>(kernel)->compute(context);
        const int64_t none = 0;
        OrtValue *output = nullptr;
        return api->KernelContext_GetOutput(context, 0, &none, 1, &output);
    };
    op.KernelDestroy = [](void *kernel) { delete static_cast<Kernel *>(kernel); };
    return op;
}

// It must outlive every session, so it is never released.
OrtCustomOpDomain *make_domain(const OrtApiBase &base) {
    api = base.GetApi(api_version);
    runtime_version = base.GetVersionString();
    static const OrtCustomOp record = describe_operator();
    OrtCustomOpDomain *domain = nullptr;
    const bool is_made = api != nullptr && succeeded(api->CreateCustomOpDomain("llmdump", &domain)) &&
                         succeeded(api->CustomOpDomain_Add(domain, &record));
    return is_made ? domain : nullptr;
}

}  // namespace

OrtStatus *llmdump_onnxruntime_register(OrtSessionOptions *options, const OrtApiBase *base) {
    static OrtCustomOpDomain *const domain = make_domain(*base);
    if (domain == nullptr) {
        return base->GetApi(1)->CreateStatus(ORT_FAIL, "llmdump's operator needs ONNX Runtime 1.16 or later");
    }
    return api->AddCustomOpDomain(options, domain);
}
