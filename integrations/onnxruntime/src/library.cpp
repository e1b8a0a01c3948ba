// What ONNX Runtime looks for in a library of operators.

#include <llmdump_onnxruntime.h>

extern "C" __attribute__((visibility("default"))) OrtStatus *RegisterCustomOps(OrtSessionOptions *options,
                                                                               const OrtApiBase *base) {
    return llmdump_onnxruntime_register(options, base);
}
