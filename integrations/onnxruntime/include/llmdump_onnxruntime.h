// The operator that add_taps.py puts into an ONNX model. The manual is docs/exported-models.md.

#ifndef LLMDUMP_ONNXRUNTIME_H
#define LLMDUMP_ONNXRUNTIME_H

#include <onnxruntime_c_api.h>

#ifdef __cplusplus
extern "C" {
#endif

// Call it before the session is created, with `OrtGetApiBase()`. It returns null, or a status to release.
OrtStatus *llmdump_onnxruntime_register(OrtSessionOptions *options, const OrtApiBase *base);

#ifdef __cplusplus
}
#endif

#endif  // LLMDUMP_ONNXRUNTIME_H
