// What llmdump_litert.h has promised. A release adds lines here, and changes none.

#include <llmdump_litert.h>

#define TYPE(name, ...) _Static_assert(__builtin_types_compatible_p(__typeof__(name), __VA_ARGS__), #name)

TYPE(llmdump_litert_create, llmdump_litert_tap *(void));
TYPE(llmdump_litert_free, void(llmdump_litert_tap *));
TYPE(llmdump_litert_step, bool(llmdump_litert_tap *, const int32_t *, size_t, int64_t));
TYPE(llmdump_litert_dump_states, void(llmdump_litert_tap *, const float *, const int32_t *));
TYPE(llmdump_litert_dump_logits, void(llmdump_litert_tap *, const float *, size_t));
