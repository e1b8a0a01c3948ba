// The operator `llmdump::record.out`, which add_taps.py puts at a model's end. Linking or loading this registers it.

#include <executorch/extension/kernel_util/make_boxed_from_unboxed_functor.h>
#include <executorch/runtime/kernel/kernel_includes.h>

#include <cstring>

#include "recorder.h"

namespace {

using executorch::aten::ArrayRef;
using executorch::aten::ScalarType;
using executorch::aten::Tensor;
using executorch::runtime::Error;
using executorch::runtime::KernelRuntimeContext;
using llmdump_taps::Rows;

// A kernel has no state of its own, and a model's methods for prompts and for decoding share one conversation.
llmdump_taps::Recorder &recorder() {
    // Never destroyed, as a model may run while the process exits.
    static auto *const only = new llmdump_taps::Recorder("executorch", "");
    return *only;
}

// With no rows if it holds anything but floats.
Rows rows_of(const Tensor &tensor) {
    const ScalarType type = tensor.scalar_type();
    if (tensor.dim() == 0 || tensor.numel() == 0 ||
        (type != ScalarType::Float && type != ScalarType::Half && type != ScalarType::BFloat16)) {
        return {};
    }
    const llmdump_dtype narrow = type == ScalarType::Half ? LLMDUMP_DTYPE_F16 : LLMDUMP_DTYPE_BF16;
    const int64_t width = tensor.size(tensor.dim() - 1);
    return {type == ScalarType::Float ? LLMDUMP_DTYPE_F32 : narrow, tensor.const_data_ptr(), tensor.numel() / width, width};
}

// Calls `use` with its integers, if that is what it holds.
template <class Use>
void with_integers(const Tensor &tensor, Use use) {
    if (tensor.numel() > 0 && tensor.scalar_type() == ScalarType::Long) {
        use(tensor.const_data_ptr<int64_t>());
    } else if (tensor.numel() > 0 && tensor.scalar_type() == ScalarType::Int) {
        use(tensor.const_data_ptr<int32_t>());
    }
}

void dump(const Tensor &logits, const Tensor &tokens, const Tensor &position, ArrayRef<Tensor> states) {
    if (tokens.dim() > 1 && tokens.size(0) != 1) {
        recorder().skip("a step had a batch of several sequences");
        return;
    }
    int64_t first = -1;
    with_integers(position, [&](const auto *values) { first = values[0]; });
    llmdump_taps::Step step;
    with_integers(tokens, [&](const auto *values) { step = recorder().begin(values, tokens.numel(), first); });
    if (step.is_wanted()) {
        for (size_t index = 0; index < states.size(); ++index) {
            step.dump_state(static_cast<int64_t>(index), rows_of(states[index]));
        }
        step.dump_logits(rows_of(logits));
    }
}

Tensor &record_out(KernelRuntimeContext &context, const Tensor &logits, const Tensor &tokens, const Tensor &position,
                   ArrayRef<Tensor> states, Tensor &out) {
    if (executorch::runtime::resize_tensor(out, logits.sizes()) != Error::Ok || out.nbytes() != logits.nbytes()) {
        context.fail(Error::InvalidArgument);
        return out;
    }
    std::memcpy(out.mutable_data_ptr(), logits.const_data_ptr(), logits.nbytes());
    dump(logits, tokens, position, states);
    return out;
}

}  // namespace

EXECUTORCH_LIBRARY(llmdump, "record.out", record_out);  // NOLINT(cert-err58-cpp): it is how kernels are registered.
