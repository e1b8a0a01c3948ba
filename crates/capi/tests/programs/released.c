// What llmdump.h has promised to programs that are already built. It is kept by hand, and not made from the header:
// a release adds lines here, and changes none but those of LAST_FIELD. It needs no C library, so that it can be
// compiled for any target.

#include <llmdump.h>

// Three numbers are for 64-bit targets, for 32-bit ARM, and for 32-bit x86, which aligns 8-byte fields to 4.
#define BY_TARGET(wide, arm, x86) (sizeof(void *) == 8 ? (wide) : _Alignof(uint64_t) == 8 ? (arm) : (x86))
#define MEMBER(type, field) (((type *)0)->field)

#define TYPE(name, ...) _Static_assert(__builtin_types_compatible_p(__typeof__(name), __VA_ARGS__), #name)
#define CONSTANT(name, value) _Static_assert((name) == (value), #name)
#define FIXED(type, ...) _Static_assert(sizeof(type) == BY_TARGET(__VA_ARGS__), #type)
// With its size in the first release that had it.
#define GROWABLE(type, ...) enum { FIRST_##type = BY_TARGET(__VA_ARGS__) }
#define FIELD(type, field, wide, arm, x86, ...) \
    TYPE(MEMBER(type, field), __VA_ARGS__);     \
    _Static_assert(offsetof(type, field) == BY_TARGET(wide, arm, x86), #type "." #field)
// A later field in padding at the end would not change the size, and the library could not tell if it was set.
#define LAST_FIELD(type, field) \
    _Static_assert(offsetof(type, field) + sizeof MEMBER(type, field) == sizeof(type), #type)

// NOLINTBEGIN(bugprone-sizeof-expression, bugprone-branch-clone, misc-redundant-expression)

TYPE(llmdump_result, int32_t);
TYPE(llmdump_kind, uint32_t);
TYPE(llmdump_dtype, uint32_t);
TYPE(llmdump_form, uint32_t);
TYPE(llmdump_setting, uint32_t);
TYPE(llmdump_log_level, uint32_t);
TYPE(llmdump_context_value_type, uint32_t);
TYPE(llmdump_stream_format, uint32_t);
TYPE(llmdump_backend, uint32_t);
TYPE(llmdump_model_element, uint32_t);
TYPE(llmdump_device, int32_t);
TYPE(llmdump_log_callback, void (*)(void *, llmdump_log_level, const char *));
TYPE(llmdump_key_callback, void (*)(void *, const char *, const char *, const char *, size_t));
TYPE(llmdump_model_file_callback, void (*)(void *, const char *, uint64_t));

FIXED(llmdump_position, 24, 24, 20);
FIELD(llmdump_position, sequence, 0, 0, 0, uint32_t);
FIELD(llmdump_position, step, 8, 8, 4, uint64_t);
FIELD(llmdump_position, chunk, 16, 16, 12, uint64_t);

FIXED(llmdump_info, 2048, 2048, 2048);
FIELD(llmdump_info, opaque, 0, 0, 0, uint64_t[256]);

FIXED(llmdump_name_and_id, 512, 512, 512);
FIELD(llmdump_name_and_id, opaque, 0, 0, 0, uint64_t[64]);

GROWABLE(llmdump_site, 56, 48, 40);
FIELD(llmdump_site, struct_size, 0, 0, 0, size_t);
FIELD(llmdump_site, kind, 8, 4, 4, llmdump_kind);
FIELD(llmdump_site, flags, 12, 8, 8, uint32_t);
FIELD(llmdump_site, position, 16, 16, 12, llmdump_position);
FIELD(llmdump_site, info, 40, 40, 32, const llmdump_info *);
FIELD(llmdump_site, name_and_id, 48, 44, 36, const llmdump_name_and_id *);
LAST_FIELD(llmdump_site, name_and_id);

GROWABLE(llmdump_tensor, 120, 72, 72);
FIELD(llmdump_tensor, struct_size, 0, 0, 0, size_t);
FIELD(llmdump_tensor, dtype, 8, 4, 4, llmdump_dtype);
FIELD(llmdump_tensor, dtype_code, 12, 8, 8, uint32_t);
FIELD(llmdump_tensor, data, 16, 12, 12, const void *);
FIELD(llmdump_tensor, bytes, 24, 16, 16, size_t);
FIELD(llmdump_tensor, rank, 32, 20, 20, size_t);
FIELD(llmdump_tensor, shape, 40, 24, 24, const int64_t *);
FIELD(llmdump_tensor, strides, 48, 28, 28, const int64_t *);
FIELD(llmdump_tensor, scale_count, 56, 32, 32, size_t);
FIELD(llmdump_tensor, scale_axis, 64, 36, 36, size_t);
FIELD(llmdump_tensor, scales, 72, 40, 40, const float *);
FIELD(llmdump_tensor, zero_points, 80, 44, 44, const int32_t *);
FIELD(llmdump_tensor, has_token_axis, 88, 48, 48, uint32_t);
FIELD(llmdump_tensor, token_axis, 92, 52, 52, uint32_t);
FIELD(llmdump_tensor, first_position, 96, 56, 56, uint64_t);
FIELD(llmdump_tensor, padding_before, 104, 64, 64, size_t);
FIELD(llmdump_tensor, padding_after, 112, 68, 68, size_t);
FIELD(llmdump_tensor, written_first, 120, 72, 72, size_t);
FIELD(llmdump_tensor, written_count, 128, 76, 76, size_t);
LAST_FIELD(llmdump_tensor, written_count);

GROWABLE(llmdump_status, 40, 32, 32);
FIELD(llmdump_status, struct_size, 0, 0, 0, size_t);
FIELD(llmdump_status, level, 8, 4, 4, uint32_t);
FIELD(llmdump_status, dumps, 16, 8, 8, uint64_t);
FIELD(llmdump_status, bytes, 24, 16, 16, uint64_t);
FIELD(llmdump_status, drops, 32, 24, 24, uint64_t);
LAST_FIELD(llmdump_status, drops);

GROWABLE(llmdump_print_options, 16, 12, 12);
FIELD(llmdump_print_options, struct_size, 0, 0, 0, size_t);
FIELD(llmdump_print_options, edge_items, 8, 4, 4, int32_t);
FIELD(llmdump_print_options, flags, 12, 8, 8, uint32_t);
LAST_FIELD(llmdump_print_options, flags);

FIXED(llmdump_sink, 16, 8, 8);
FIELD(llmdump_sink, write, 0, 0, 0, bool (*)(void *, const char *, size_t));
FIELD(llmdump_sink, user, 8, 4, 4, void *);

GROWABLE(llmdump_file_name, 56, 32, 32);
FIELD(llmdump_file_name, struct_size, 0, 0, 0, size_t);
FIELD(llmdump_file_name, has_mpi, 8, 4, 4, uint32_t);
FIELD(llmdump_file_name, mpi_size, 12, 8, 8, int32_t);
FIELD(llmdump_file_name, mpi_rank, 16, 12, 12, int32_t);
FIELD(llmdump_file_name, folder, 24, 16, 16, const char *);
FIELD(llmdump_file_name, name, 32, 20, 20, const char *);
FIELD(llmdump_file_name, extension, 40, 24, 24, const char *);
FIELD(llmdump_file_name, tag, 48, 28, 28, const char *);
LAST_FIELD(llmdump_file_name, tag);

GROWABLE(llmdump_context, 56, 28, 28);
FIELD(llmdump_context, struct_size, 0, 0, 0, size_t);
FIELD(llmdump_context, name, 8, 4, 4, const char *);
FIELD(llmdump_context, function, 16, 8, 8, const char *);
FIELD(llmdump_context, file, 24, 12, 12, const char *);
FIELD(llmdump_context, line, 32, 16, 16, uint32_t);
FIELD(llmdump_context, parent_info, 40, 20, 20, const llmdump_info *);
FIELD(llmdump_context, parent_name_and_id, 48, 24, 24, const llmdump_name_and_id *);
LAST_FIELD(llmdump_context, parent_name_and_id);

FIXED(llmdump_context_value, 48, 40, 36);
FIELD(llmdump_context_value, value_type, 0, 0, 0, llmdump_context_value_type);
FIELD(llmdump_context_value, dtype, 4, 4, 4, llmdump_dtype);
FIELD(llmdump_context_value, integer, 8, 8, 8, int64_t);
FIELD(llmdump_context_value, real, 16, 16, 16, double);
FIELD(llmdump_context_value, data, 24, 24, 24, const void *);
FIELD(llmdump_context_value, count, 32, 28, 28, size_t);
FIELD(llmdump_context_value, key, 40, 32, 32, const char *);

GROWABLE(llmdump_model_roles, 48, 24, 24);
FIELD(llmdump_model_roles, struct_size, 0, 0, 0, size_t);
FIELD(llmdump_model_roles, graph, 8, 4, 4, const char *);
FIELD(llmdump_model_roles, library, 16, 8, 8, const char *);
FIELD(llmdump_model_roles, parameters, 24, 12, 12, const char *);
FIELD(llmdump_model_roles, metadata, 32, 16, 16, const char *);
FIELD(llmdump_model_roles, relay_executable, 40, 20, 20, const char *);
LAST_FIELD(llmdump_model_roles, relay_executable);

GROWABLE(llmdump_model_identity, 24, 16, 16);
FIELD(llmdump_model_identity, struct_size, 0, 0, 0, size_t);
FIELD(llmdump_model_identity, backend, 8, 4, 4, llmdump_backend);
FIELD(llmdump_model_identity, fingerprint, 16, 8, 8, uint64_t);
LAST_FIELD(llmdump_model_identity, fingerprint);

_Static_assert(LLMDUMP_VERSION_NUMBER >= 1000, "the first release");
CONSTANT(LLMDUMP_NUL_TERMINATED, SIZE_MAX);
CONSTANT(LLMDUMP_MAX_ERROR, 1024);
CONSTANT(LLMDUMP_SITE_POSITION, 1);
CONSTANT(LLMDUMP_SITE_CHUNK, 2);
CONSTANT(LLMDUMP_MAX_RANK, 8);
CONSTANT(LLMDUMP_MAX_PATH, 1025);
CONSTANT(LLMDUMP_PRINT_UNELIDED, 1);
CONSTANT(LLMDUMP_PRINT_NESTED, 2);
CONSTANT(LLMDUMP_PRINT_DEQUANTIZED, 4);
CONSTANT(LLMDUMP_PRINT_FOR_LOG, 8);
CONSTANT(LLMDUMP_MAX_CONTEXT_PATH, 501);
CONSTANT(LLMDUMP_OK, 0);
CONSTANT(LLMDUMP_BAD_NAME, 1);
CONSTANT(LLMDUMP_TOO_LONG, 2);
CONSTANT(LLMDUMP_BAD_TENSOR, 3);
CONSTANT(LLMDUMP_BAD_ARGUMENT, 4);
CONSTANT(LLMDUMP_BAD_SETTING, 5);
CONSTANT(LLMDUMP_BAD_FOLDER, 6);
CONSTANT(LLMDUMP_DISK_FULL, 7);
CONSTANT(LLMDUMP_BUDGET_SPENT, 8);
CONSTANT(LLMDUMP_IO, 9);
CONSTANT(LLMDUMP_REENTERED, 10);
CONSTANT(LLMDUMP_REPLACED, 11);
CONSTANT(LLMDUMP_UNSUPPORTED, 12);
CONSTANT(LLMDUMP_DAMAGED, 13);
CONSTANT(LLMDUMP_NEWER_VERSION, 14);
CONSTANT(LLMDUMP_NOT_FOUND, 100);
CONSTANT(LLMDUMP_BAD_MODEL, 101);
CONSTANT(LLMDUMP_BAD_METADATA, 102);
CONSTANT(LLMDUMP_DEVICE_MISMATCH, 103);
CONSTANT(LLMDUMP_INTERNAL, 255);
CONSTANT(LLMDUMP_KIND_PROMPT, 0);
CONSTANT(LLMDUMP_KIND_INPUTS, 1);
CONSTANT(LLMDUMP_KIND_CHUNK_OUTPUT, 2);
CONSTANT(LLMDUMP_KIND_CACHE, 3);
CONSTANT(LLMDUMP_KIND_RESPONSE, 4);
CONSTANT(LLMDUMP_FORM_TEXT, 0);
CONSTANT(LLMDUMP_FORM_NUMBER, 1);
CONSTANT(LLMDUMP_FORM_LIST, 2);
CONSTANT(LLMDUMP_FORM_BYTES, 3);
CONSTANT(LLMDUMP_FORM_TENSOR, 4);
CONSTANT(LLMDUMP_DTYPE_F64, 1);
CONSTANT(LLMDUMP_DTYPE_F32, 2);
CONSTANT(LLMDUMP_DTYPE_F16, 3);
CONSTANT(LLMDUMP_DTYPE_BF16, 4);
CONSTANT(LLMDUMP_DTYPE_F8E4M3, 5);
CONSTANT(LLMDUMP_DTYPE_F8E5M2, 6);
CONSTANT(LLMDUMP_DTYPE_I64, 7);
CONSTANT(LLMDUMP_DTYPE_I32, 8);
CONSTANT(LLMDUMP_DTYPE_I16, 9);
CONSTANT(LLMDUMP_DTYPE_I8, 10);
CONSTANT(LLMDUMP_DTYPE_U64, 11);
CONSTANT(LLMDUMP_DTYPE_U32, 12);
CONSTANT(LLMDUMP_DTYPE_U16, 13);
CONSTANT(LLMDUMP_DTYPE_U8, 14);
CONSTANT(LLMDUMP_DTYPE_BOOL, 15);
CONSTANT(LLMDUMP_DTYPE_I4, 16);
CONSTANT(LLMDUMP_DTYPE_U4, 17);
CONSTANT(LLMDUMP_DTYPE_I2, 18);
CONSTANT(LLMDUMP_DTYPE_U2, 19);
CONSTANT(LLMDUMP_DTYPE_GGML, 254);
CONSTANT(LLMDUMP_DTYPE_OTHER, 255);
CONSTANT(LLMDUMP_SETTING_LEVEL, 0);
CONSTANT(LLMDUMP_SETTING_DIR, 1);
CONSTANT(LLMDUMP_SETTING_FORMAT, 2);
CONSTANT(LLMDUMP_SETTING_DATA, 3);
CONSTANT(LLMDUMP_SETTING_STEPS, 4);
CONSTANT(LLMDUMP_SETTING_CHUNKS, 5);
CONSTANT(LLMDUMP_SETTING_NAMES, 6);
CONSTANT(LLMDUMP_SETTING_KV, 7);
CONSTANT(LLMDUMP_SETTING_BUDGET, 8);
CONSTANT(LLMDUMP_SETTING_ECHO, 9);
CONSTANT(LLMDUMP_SETTING_APP, 10);
CONSTANT(LLMDUMP_SETTING_KEEP, 11);
CONSTANT(LLMDUMP_SETTING_UNTIL, 12);
CONSTANT(LLMDUMP_LOG_ERROR, 1);
CONSTANT(LLMDUMP_LOG_WARNING, 2);
CONSTANT(LLMDUMP_LOG_INFO, 3);
CONSTANT(LLMDUMP_CONTEXT_VALUE_TEXT, 1);
CONSTANT(LLMDUMP_CONTEXT_VALUE_NUMBERS, 2);
CONSTANT(LLMDUMP_CONTEXT_VALUE_LIST, 3);
CONSTANT(LLMDUMP_CONTEXT_VALUE_MAP, 4);
CONSTANT(LLMDUMP_CONTEXT_VALUE_INT, 5);
CONSTANT(LLMDUMP_CONTEXT_VALUE_UINT, 6);
CONSTANT(LLMDUMP_CONTEXT_VALUE_BOOL, 7);
CONSTANT(LLMDUMP_CONTEXT_VALUE_DOUBLE, 8);
CONSTANT(LLMDUMP_STREAM_CBOR, 0);
CONSTANT(LLMDUMP_STREAM_JSON, 1);
CONSTANT(LLMDUMP_BACKEND_TVM, 0);
CONSTANT(LLMDUMP_BACKEND_TREELITE, 1);
CONSTANT(LLMDUMP_BACKEND_HEXAGON, 2);
CONSTANT(LLMDUMP_BACKEND_RELAYVM, 3);
CONSTANT(LLMDUMP_BACKEND_PIPELINE, 4);
CONSTANT(LLMDUMP_BACKEND_UNKNOWN, 5);
CONSTANT(LLMDUMP_BACKEND_TENSORFLOW, 6);
CONSTANT(LLMDUMP_BACKEND_GGUF, 7);
CONSTANT(LLMDUMP_BACKEND_EXECUTORCH, 8);
CONSTANT(LLMDUMP_BACKEND_TFLITE, 9);
CONSTANT(LLMDUMP_BACKEND_LITERTLM, 10);
CONSTANT(LLMDUMP_BACKEND_ONNX, 11);
CONSTANT(LLMDUMP_BACKEND_DLA, 12);
CONSTANT(LLMDUMP_BACKEND_MNN, 13);
CONSTANT(LLMDUMP_BACKEND_SAFETENSORS, 14);
CONSTANT(LLMDUMP_MODEL_ELEMENT_HEXAGON_LIBRARY, 0);
CONSTANT(LLMDUMP_MODEL_ELEMENT_METADATA, 1);
CONSTANT(LLMDUMP_MODEL_ELEMENT_TVM_GRAPH, 2);
CONSTANT(LLMDUMP_MODEL_ELEMENT_TVM_LIBRARY, 3);
CONSTANT(LLMDUMP_MODEL_ELEMENT_TVM_PARAMETERS, 4);
CONSTANT(LLMDUMP_MODEL_ELEMENT_RELAY_EXECUTABLE, 5);
CONSTANT(LLMDUMP_MODEL_ELEMENT_SAVED_MODEL, 6);
CONSTANT(LLMDUMP_DEVICE_CPU, 1);
CONSTANT(LLMDUMP_DEVICE_GPU, 2);
CONSTANT(LLMDUMP_DEVICE_OPENCL, 4);
CONSTANT(LLMDUMP_DEVICE_OTHER, 12);

TYPE(llmdump_gate, uint8_t);
TYPE(llmdump_may_dump, bool(llmdump_kind));
TYPE(llmdump_version, const char *(void));
TYPE(llmdump_version_number, uint32_t(void));
TYPE(llmdump_result_message, const char *(llmdump_result));
TYPE(llmdump_last_error, size_t(char *, size_t));
TYPE(llmdump_enabled, bool(llmdump_kind));
TYPE(llmdump_wants, bool(const llmdump_site *, const char *, size_t));
TYPE(llmdump_dump_text, llmdump_result(llmdump_kind, const char *, const char *, size_t));
TYPE(llmdump_dump_int, llmdump_result(llmdump_kind, const char *, int64_t));
TYPE(llmdump_dump_double, llmdump_result(llmdump_kind, const char *, double));
TYPE(llmdump_dump_list, llmdump_result(llmdump_kind, const char *, llmdump_dtype, const void *, size_t));
TYPE(llmdump_dump_bytes, llmdump_result(llmdump_kind, const char *, const void *, size_t));
TYPE(llmdump_dump_tensor, llmdump_result(llmdump_kind, const char *, const llmdump_tensor *));
TYPE(llmdump_dump, llmdump_result(const llmdump_site *, const char *, size_t, llmdump_form, const llmdump_tensor *));
TYPE(llmdump_set_step, void(uint64_t));
TYPE(llmdump_set_chunk, void(uint64_t));
TYPE(llmdump_set_position, void(uint64_t, uint64_t));
TYPE(llmdump_next_sequence, void(void));
TYPE(llmdump_get_position, llmdump_result(llmdump_position *));
TYPE(llmdump_pin, llmdump_result(llmdump_setting, const char *));
TYPE(llmdump_unpin, llmdump_result(llmdump_setting));
TYPE(llmdump_allow_properties_outside_app, void(bool));
TYPE(llmdump_set_fact, llmdump_result(const char *, const char *));
TYPE(llmdump_set_model, llmdump_result(const char *));
TYPE(llmdump_get_status, llmdump_result(llmdump_status *));
TYPE(llmdump_get_drops, uint64_t(llmdump_result));
TYPE(llmdump_get_folder, llmdump_result(char *, size_t, size_t *));
TYPE(llmdump_close, llmdump_result(void));
TYPE(llmdump_stop, llmdump_result(void));
TYPE(llmdump_set_log_callback, llmdump_result(llmdump_log_callback, void *));
TYPE(llmdump_print, llmdump_result(llmdump_form, const llmdump_tensor *, const llmdump_print_options *, char *,
     size_t, size_t *));
TYPE(llmdump_print_to, llmdump_result(llmdump_form, const llmdump_tensor *, const llmdump_print_options *,
     const llmdump_sink *));
TYPE(llmdump_print_tensors, llmdump_result(const llmdump_tensor *const *, size_t, const llmdump_print_options *,
     char *, size_t, size_t *));
TYPE(llmdump_print_tensors_to, llmdump_result(const llmdump_tensor *const *, size_t, const llmdump_print_options *,
     const llmdump_sink *));
TYPE(llmdump_expand, llmdump_result(const char *, const char *, char *, size_t, size_t *));
TYPE(llmdump_compose_path, llmdump_result(const llmdump_file_name *, char *, size_t, size_t *));
TYPE(llmdump_compose, llmdump_result(const llmdump_file_name *, char *, size_t, size_t *));
TYPE(llmdump_for_each_key, llmdump_result(const char *, char *, size_t, llmdump_key_callback, void *));
TYPE(llmdump_demangle, llmdump_result(const char *, char *, size_t, size_t *));
TYPE(llmdump_function_name, llmdump_result(const char *, char *, size_t, size_t *));
TYPE(llmdump_info_begin, llmdump_result(llmdump_info *, const llmdump_context *, const char *));
TYPE(llmdump_scope_begin, llmdump_result(llmdump_info *, const llmdump_context *, const char *));
TYPE(llmdump_info_end, llmdump_result(llmdump_info *));
TYPE(llmdump_current_scope, const llmdump_info *(void));
TYPE(llmdump_info_id, uint64_t(const llmdump_info *));
TYPE(llmdump_name_and_id_id, uint64_t(const llmdump_name_and_id *));
TYPE(llmdump_name_and_id_make, llmdump_result(const char *, uint64_t, const char *, llmdump_name_and_id *));
TYPE(llmdump_name_and_id_from_context, llmdump_result(const llmdump_context *, llmdump_name_and_id *));
TYPE(llmdump_context_path, llmdump_result(const llmdump_context *, char *, size_t, size_t *));
TYPE(llmdump_info_set, llmdump_result(llmdump_info *, const char *, const llmdump_context_value *));
TYPE(llmdump_info_set_text, llmdump_result(llmdump_info *, const char *, const char *));
TYPE(llmdump_info_set_int, llmdump_result(llmdump_info *, const char *, int64_t));
TYPE(llmdump_info_use_storage, llmdump_result(llmdump_info *, void *, size_t));
TYPE(llmdump_streamer_open_file, llmdump_result(const char *, llmdump_stream_format));
TYPE(llmdump_streamer_open_sink, llmdump_result(llmdump_sink *, llmdump_stream_format, void *, size_t));
TYPE(llmdump_streamer_is_open, bool(void));
TYPE(llmdump_streamer_close, llmdump_result(void));
TYPE(llmdump_backend_of_files, llmdump_result(const char *const *, size_t, llmdump_backend *));
TYPE(llmdump_backend_of_elements, llmdump_result(const llmdump_model_element *, size_t, llmdump_backend *));
TYPE(llmdump_backend_name, llmdump_result(llmdump_backend, char *, size_t, size_t *));
TYPE(llmdump_roles_of_files, llmdump_result(const char *const *, size_t, llmdump_model_roles *));
TYPE(llmdump_model_identify, llmdump_result(const char *, llmdump_model_file_callback, void *,
     llmdump_model_identity *));
TYPE(llmdump_device_from_name, llmdump_result(const char *, llmdump_device *));
TYPE(llmdump_device_name, llmdump_result(llmdump_device, char *, size_t, size_t *));
TYPE(llmdump_path_base_name, llmdump_result(const char *, char *, size_t, size_t *));
TYPE(llmdump_path_parent_folder, llmdump_result(const char *, char *, size_t, size_t *));
TYPE(llmdump_path_without_drive, llmdump_result(const char *, char *, size_t, size_t *));
TYPE(llmdump_path_list_entry, llmdump_result(const char *, size_t, char *, size_t, size_t *));
TYPE(llmdump_model_check, llmdump_result(const char *, llmdump_device));
TYPE(llmdump_model_device, llmdump_result(const char *, llmdump_device *));
TYPE(llmdump_model_input_shape, llmdump_result(const char *, size_t, int64_t *, size_t, size_t *));

// NOLINTEND(bugprone-sizeof-expression, bugprone-branch-clone, misc-redundant-expression)

static void use_macros(const llmdump_tensor *tensor) {
    LLMDUMP_SCOPE(scope, "name", "layer");
    const llmdump_context contexts[] = {LLMDUMP_CONTEXT("name"), LLMDUMP_CONTEXT_UNDER(&scope, NULL, "name")};
    if (LLMDUMP_ENABLED(LLMDUMP_KIND_INPUTS)) {
        LLMDUMP_TEXT(LLMDUMP_KIND_INPUTS, "text", contexts[0].name, 4);
        LLMDUMP_INT(LLMDUMP_KIND_INPUTS, "int", 1);
        LLMDUMP_DOUBLE(LLMDUMP_KIND_INPUTS, "double", 0.5);
        LLMDUMP_LIST(LLMDUMP_KIND_INPUTS, "list", LLMDUMP_DTYPE_U8, "ab", 2);
        LLMDUMP_BYTES(LLMDUMP_KIND_INPUTS, "bytes", "ab", 2);
        LLMDUMP_TENSOR(LLMDUMP_KIND_INPUTS, "tensor", tensor);
    }
}

// How many calls refuse a struct that is `missing` bytes shorter than it was at first.
static int refusals(size_t missing) {
    const llmdump_site site = {.struct_size = FIRST_llmdump_site - missing, .kind = LLMDUMP_KIND_INPUTS};
    const llmdump_tensor tensor = {
        .struct_size = FIRST_llmdump_tensor - missing, .dtype = LLMDUMP_DTYPE_U8, .data = "x", .bytes = 1};
    const llmdump_print_options options = {.struct_size = FIRST_llmdump_print_options - missing};
    const llmdump_file_name file = {.struct_size = FIRST_llmdump_file_name - missing};
    const llmdump_context context = {.struct_size = FIRST_llmdump_context - missing};
    llmdump_status status = {.struct_size = FIRST_llmdump_status - missing};
    llmdump_model_roles roles = {.struct_size = FIRST_llmdump_model_roles - missing};
    llmdump_model_identity identity = {.struct_size = FIRST_llmdump_model_identity - missing};
    char text[LLMDUMP_MAX_PATH];
    use_macros(&tensor);
    return !llmdump_wants(&site, NULL, 0) + (llmdump_dump_tensor(LLMDUMP_KIND_INPUTS, "x", &tensor) != LLMDUMP_OK) +
           (llmdump_print(LLMDUMP_FORM_TENSOR, NULL, &options, text, sizeof text, NULL) != LLMDUMP_OK) +
           (llmdump_compose_path(&file, text, sizeof text, NULL) != LLMDUMP_OK) +
           (llmdump_context_path(&context, text, sizeof text, NULL) != LLMDUMP_OK) +
           (llmdump_get_status(&status) != LLMDUMP_OK) + (llmdump_roles_of_files(NULL, 0, &roles) != LLMDUMP_OK) +
           (llmdump_model_identify("llm_dump/inference/0/bytes.bin", NULL, NULL, &identity) != LLMDUMP_OK);
}

// Programs have the reading of the gate inlined.
static bool gate_is_the_level(const char *level) {
    return llmdump_pin(LLMDUMP_SETTING_LEVEL, level) == LLMDUMP_OK && llmdump_gate == *level - '0';
}

int main(void) {
    if (llmdump_gate != 255 || !gate_is_the_level("0") || !gate_is_the_level("2") || !gate_is_the_level("1")) {
        return 1;
    }
    return llmdump_version_number() != LLMDUMP_VERSION_NUMBER ? 2 : refusals(0) != 0 ? 3 : refusals(1) != 8 ? 4 : 0;
}
