// Calls every function of the library on small stacks, and prints "CALLER FUNCTION ok" or "... unsupported" for each.

#define _POSIX_C_SOURCE 200809L  // NOLINT(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

#include <limits.h>
#include <pthread.h>

#include "check.h"

enum { THREADS = 4, ROUNDS = 3, STACK_BYTES = 64 << 10, DEEPEST_VALUE = 32 };

// Without optimisation, each level of a value takes 2.5 KiB of stack, and each of a symbol 15 KiB.
static bool is_optimised(void) { return getenv("LLMDUMP_UNOPTIMISED") == NULL; }

typedef struct caller {
    unsigned number;
    // Whether no other thread opens and closes the run and the streamer meanwhile.
    bool is_alone;
    bool has_run;
    char text[LLMDUMP_MAX_PATH];
} caller;

static void note(const caller *self, const char *function, llmdump_result result) {
    check(result == LLMDUMP_OK || result == LLMDUMP_UNSUPPORTED, function, __FILE__, __LINE__);
    printf("%u %s %s\n", self->number, function, result == LLMDUMP_OK ? "ok" : "unsupported");
}

#define CALL(function, arguments) note(self, #function, function arguments)
// For a function with no result code, or one that other threads can make fail.
#define USE(function) (note(self, #function, LLMDUMP_OK), function)
#define INTO_TEXT self->text, sizeof self->text, NULL

static const float SIX[] = {0, 1, 2, 3, 4, 5};
static const int64_t SHAPE[] = {3, 2};
static const int64_t STRIDES[] = {1, 3};
static const llmdump_tensor TENSOR = {.struct_size = sizeof TENSOR, .dtype = LLMDUMP_DTYPE_F32, .data = SIX,
                                      .bytes = sizeof SIX, .rank = 2, .shape = SHAPE, .strides = STRIDES,
                                      .has_token_axis = 1};

// These read what they are given, so that valgrind sees it.
static bool take_bytes(void *user, const char *bytes, size_t count) {
    return user == NULL && memchr(bytes, 0xff, count) == NULL;
}
static void take_key(void *user, const char *key, const char *description, const char *value, size_t length) {
    CHECK(strlen(key) > 0 && strlen(description) > 0 && take_bytes(user, value, length));
}
static void take_file(void *user, const char *name, uint64_t bytes) {
    CHECK(user == NULL && strlen(name) > 0 && bytes > 0);
}

static llmdump_sink sink = {take_bytes, NULL};

static void dump(caller *self) {
    llmdump_site site = {.struct_size = sizeof site, .kind = LLMDUMP_KIND_CACHE, .flags = LLMDUMP_SITE_POSITION};
    USE(llmdump_next_sequence)();
    USE(llmdump_set_position)(0, 0);
    USE(llmdump_set_step)(self->number);
    USE(llmdump_set_chunk)(self->number);
    CALL(llmdump_get_position, (&site.position));
    CHECK(USE(llmdump_enabled)(LLMDUMP_KIND_CACHE) && USE(llmdump_wants)(&site, "k", 1));
    CALL(llmdump_dump_text, (LLMDUMP_KIND_PROMPT, "text", "Hello", LLMDUMP_NUL_TERMINATED));
    CALL(llmdump_dump_int, (LLMDUMP_KIND_INPUTS, "int", 1));
    CALL(llmdump_dump_double, (LLMDUMP_KIND_INPUTS, "double", 0.1));
    CALL(llmdump_dump_list, (LLMDUMP_KIND_INPUTS, "list", LLMDUMP_DTYPE_F32, SIX, 6));
    CALL(llmdump_dump_bytes, (LLMDUMP_KIND_RESPONSE, "bytes", SIX, sizeof SIX));
    CALL(llmdump_dump_tensor, (LLMDUMP_KIND_CHUNK_OUTPUT, "tensor", &TENSOR));
    CALL(llmdump_dump, (&site, "k", 1, LLMDUMP_FORM_TENSOR, &TENSOR));
}

static void run(caller *self) {
    llmdump_status status = {.struct_size = sizeof status};
    CHECK(strlen(USE(llmdump_version)()) > 0 && USE(llmdump_version_number)() == LLMDUMP_VERSION_NUMBER);
    CALL(llmdump_pin, (LLMDUMP_SETTING_BUDGET, "64M"));
    CALL(llmdump_unpin, (LLMDUMP_SETTING_BUDGET));
    USE(llmdump_allow_properties_outside_app)(false);
    CALL(llmdump_set_fact, ("runtime", "test"));
    CALL(llmdump_set_model, ("model"));
    dump(self);
    CHECK(USE(llmdump_get_folder)(INTO_TEXT) == LLMDUMP_OK || !self->is_alone);
    const llmdump_result failure = llmdump_dump_int(LLMDUMP_KIND_INPUTS, "../outside", 1);
    CHECK(failure == LLMDUMP_BAD_NAME && USE(llmdump_get_drops)(failure) > 0);
    CHECK(strlen(USE(llmdump_result_message)(failure)) > 0);
    CHECK(USE(llmdump_last_error)(self->text, sizeof self->text) > 0);
    CALL(llmdump_get_status, (&status));
    CHECK(status.dumps >= 7);
    CALL(llmdump_close, ());
}

// While dumping is stopped, the checks of the other threads would fail.
static void run_and_stop(caller *self) {
    static pthread_rwlock_t running = PTHREAD_RWLOCK_INITIALIZER;
    CHECK(pthread_rwlock_rdlock(&running) == 0);
    run(self);
    CHECK(pthread_rwlock_unlock(&running) == 0 && pthread_rwlock_wrlock(&running) == 0);
    CHECK_OK(llmdump_dump_int(LLMDUMP_KIND_RESPONSE, "last", 1));
    CALL(llmdump_stop, ());
    CHECK(!llmdump_enabled(LLMDUMP_KIND_RESPONSE) || !self->is_alone);
    CHECK_OK(llmdump_close());
    CHECK(pthread_rwlock_unlock(&running) == 0);
}

static void set_values(caller *self, llmdump_info *info) {
    llmdump_context_value nested[DEEPEST_VALUE] = {{.value_type = LLMDUMP_CONTEXT_VALUE_LIST}};
    for (int depth = 1; depth < DEEPEST_VALUE; ++depth) {
        nested[depth] = nested[0];
        nested[depth].data = &nested[depth - 1];
        nested[depth].count = 1;
    }
    CALL(llmdump_info_set, (info, "nested", &nested[is_optimised() ? DEEPEST_VALUE - 1 : 3]));
    CALL(llmdump_info_set_text, (info, "text", "Hello"));
    CALL(llmdump_info_set_int, (info, "int", 1));
}

static void contexts(caller *self) {
    llmdump_info scope;
    llmdump_info info;
    llmdump_name_and_id handle;
    char storage[1024];
    const llmdump_context outer = LLMDUMP_CONTEXT("outer");
    const llmdump_context inner = LLMDUMP_CONTEXT_UNDER(&scope, NULL, "inner");
    CALL(llmdump_streamer_open_file, ("contexts.cbor", LLMDUMP_STREAM_CBOR));
    CHECK(USE(llmdump_streamer_is_open)() || !self->is_alone);
    CALL(llmdump_scope_begin, (&scope, &outer, "runtime"));
    CALL(llmdump_info_begin, (&info, &inner, "runtime"));
    CHECK(USE(llmdump_current_scope)() == &scope);
    CALL(llmdump_info_use_storage, (&info, storage, sizeof storage));
    set_values(self, &info);
    set_values(self, &scope);
    CALL(llmdump_name_and_id_make, ("name", 1, "parent", &handle));
    CALL(llmdump_name_and_id_from_context, (&inner, &handle));
    CHECK(USE(llmdump_name_and_id_id)(&handle) == USE(llmdump_info_id)(&scope));
    CALL(llmdump_context_path, (&inner, INTO_TEXT));
    CHECK_TEXT(self->text, "outer/inner");
    CHECK_OK(llmdump_dump_int(LLMDUMP_KIND_INPUTS, "scoped", 1));
    CALL(llmdump_info_end, (&info));
    CALL(llmdump_streamer_close, ());
    CALL(llmdump_streamer_open_sink, (&sink, LLMDUMP_STREAM_JSON, NULL, 0));
    CALL(llmdump_info_end, (&scope));
    CALL(llmdump_streamer_close, ());
}

static void printing_and_templates(caller *self) {
    const llmdump_tensor *const list[] = {&TENSOR, NULL};
    const llmdump_print_options options = {.struct_size = sizeof options, .flags = LLMDUMP_PRINT_NESTED};
    const llmdump_file_name file = {.struct_size = sizeof file, .folder = "out/%tag%", .name = "%pid%"};
    CALL(llmdump_print, (LLMDUMP_FORM_TENSOR, &TENSOR, &options, INTO_TEXT));
    CALL(llmdump_print_to, (LLMDUMP_FORM_LIST, &TENSOR, NULL, &sink));
    CALL(llmdump_print_tensors, (list, 2, NULL, INTO_TEXT));
    CALL(llmdump_print_tensors_to, (list, 2, &options, &sink));
    CALL(llmdump_expand, ("%tag%/%launch_time%/%args%/$env{LLMDUMP_LEVEL}", NULL, INTO_TEXT));
    CALL(llmdump_compose_path, (&file, INTO_TEXT));
    CALL(llmdump_compose, (&file, INTO_TEXT));
    CALL(llmdump_for_each_key, (NULL, self->text, sizeof self->text, take_key, NULL));
    CALL(llmdump_demangle, (is_optimised() ? "_ZN2nn5Layer7forwardEv" : "main", INTO_TEXT));
    CALL(llmdump_function_name, ("void nn::Layer<float>::run(int) const", INTO_TEXT));
}

static void models(caller *self) {
    const char *const files[] = {"model.json", "model.params"};
    const llmdump_model_element element = LLMDUMP_MODEL_ELEMENT_TVM_GRAPH;
    llmdump_model_roles roles = {.struct_size = sizeof roles};
    llmdump_model_identity identity = {.struct_size = sizeof identity};
    llmdump_backend backend = LLMDUMP_BACKEND_UNKNOWN;
    llmdump_device device = LLMDUMP_DEVICE_GPU;
    int64_t sizes[LLMDUMP_MAX_RANK];
    size_t rank = 0;
    CALL(llmdump_backend_of_files, (files, 2, &backend));
    CALL(llmdump_backend_of_elements, (&element, 1, &backend));
    CALL(llmdump_backend_name, (backend, INTO_TEXT));
    CALL(llmdump_roles_of_files, (files, 2, &roles));
    CALL(llmdump_model_identify, ("model", take_file, NULL, &identity));
    CALL(llmdump_model_device, ("model", &device));
    CALL(llmdump_model_check, ("model", device));
    CALL(llmdump_model_input_shape, ("model", 0, sizes, LLMDUMP_MAX_RANK, &rank));
    CALL(llmdump_device_from_name, ("cpu", &device));
    CALL(llmdump_device_name, (device, INTO_TEXT));
    CALL(llmdump_path_base_name, ("a/b", INTO_TEXT));
    CALL(llmdump_path_parent_folder, ("a/b", INTO_TEXT));
    CALL(llmdump_path_without_drive, ("C:\\a", INTO_TEXT));
    CALL(llmdump_path_list_entry, ("a:b", 1, INTO_TEXT));
}

static void take_message(void *user, llmdump_log_level level, const char *message) {
    CHECK(user == NULL && level >= LLMDUMP_LOG_ERROR && strlen(message) > 0);
}

static void call_everything(caller *self) {
    CHECK(USE(llmdump_set_log_callback)(take_message, NULL) == LLMDUMP_OK || !self->is_alone);
    run_and_stop(self);
    contexts(self);
    printing_and_templates(self);
    models(self);
}

static void on_small_stacks(void *(*work)(void *), unsigned count) {
    static caller callers[THREADS];
    pthread_t threads[THREADS];
    pthread_attr_t small;
    CHECK(pthread_attr_init(&small) == 0);
    // glibc on aarch64 allows no less than 128 KiB.
    CHECK(pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN > STACK_BYTES ? PTHREAD_STACK_MIN : STACK_BYTES) == 0);
    for (unsigned index = 0; index < count; ++index) {
        callers[index] = (caller){.number = index, .is_alone = count == 1};
        CHECK(pthread_create(&threads[index], &small, work, &callers[index]) == 0);
    }
    for (unsigned index = 0; index < count; ++index) {
        CHECK(pthread_join(threads[index], NULL) == 0 && callers[index].has_run);
    }
    CHECK(pthread_attr_destroy(&small) == 0);
}

static void *call_in_rounds(void *argument) {
    caller *self = argument;
    for (int round = 0; round < ROUNDS; ++round) {
        call_everything(self);
    }
    self->has_run = true;
    return NULL;
}

static void call_on_message(void *user, llmdump_log_level level, const char *message) {
    caller *self = user;
    call_everything(self);
    take_message(NULL, level, message);
    self->has_run = true;
}

// The first dump logs where its run is.
static void *cause_a_message(void *self) {
    CHECK_OK(llmdump_set_log_callback(call_on_message, self));
    CHECK_OK(llmdump_dump_tensor(LLMDUMP_KIND_INPUTS, "first", &TENSOR));
    return NULL;
}

static void threads(void) { on_small_stacks(call_in_rounds, THREADS); }
static void log_callback(void) { on_small_stacks(cause_a_message, 1); }

RUN_SCENARIOS(SCENARIO(threads), SCENARIO(log_callback))
