// What llmdump_onnxruntime.h has promised. A release adds lines here, and changes none.

#include <llmdump_onnxruntime.h>

OrtStatus *(*const REGISTER)(OrtSessionOptions *, const OrtApiBase *) = llmdump_onnxruntime_register;
