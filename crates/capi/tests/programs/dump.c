// Dumping from C99.

#include <pthread.h>

#include "check.h"

static const int32_t SIX[] = {0, 1, 2, 3, 4, 5};
static const int64_t TWO_BY_THREE[] = {2, 3};

static llmdump_tensor two_by_three(void) {
    return (llmdump_tensor){.struct_size = sizeof(llmdump_tensor),
                            .dtype = LLMDUMP_DTYPE_I32,
                            .data = SIX,
                            .bytes = sizeof SIX,
                            .rank = 2,
                            .shape = TWO_BY_THREE};
}

static llmdump_site site_of(llmdump_kind kind) {
    return (llmdump_site){.struct_size = sizeof(llmdump_site), .kind = kind};
}

static void forms(void) {
    const llmdump_tensor tensor = two_by_three();
    const float floats[] = {0.5F, -2};
    CHECK_OK(llmdump_dump_text(LLMDUMP_KIND_PROMPT, "text", "Hello", LLMDUMP_NUL_TERMINATED));
    llmdump_set_position(3, 7);
    LLMDUMP_LIST(LLMDUMP_KIND_INPUTS, "tokens", LLMDUMP_DTYPE_I32, SIX, 3);
    LLMDUMP_LIST(LLMDUMP_KIND_INPUTS, "floats", LLMDUMP_DTYPE_F32, floats, 2);
    LLMDUMP_LIST(LLMDUMP_KIND_INPUTS, "empty", LLMDUMP_DTYPE_U64, NULL, 0);
    LLMDUMP_BYTES(LLMDUMP_KIND_CHUNK_OUTPUT, "attention/raw", "abc", 3);
    LLMDUMP_BYTES(LLMDUMP_KIND_CACHE, "k", "key", 3);
    LLMDUMP_INT(LLMDUMP_KIND_RESPONSE, "token", -17);
    LLMDUMP_DOUBLE(LLMDUMP_KIND_RESPONSE, "chance", 0.1);
    LLMDUMP_TEXT(LLMDUMP_KIND_RESPONSE, "piece", "world!", 5);

    llmdump_site site = site_of(LLMDUMP_KIND_CHUNK_OUTPUT);
    CHECK_OK(llmdump_get_position(&site.position));
    llmdump_set_step(4);
    llmdump_set_chunk(1);
    site.flags = LLMDUMP_SITE_POSITION;
    CHECK_OK(llmdump_dump(&site, "queued_not_this", 6, LLMDUMP_FORM_LIST, &tensor));
    site.flags = LLMDUMP_SITE_CHUNK;
    CHECK_OK(llmdump_dump(&site, "worker", LLMDUMP_NUL_TERMINATED, LLMDUMP_FORM_LIST, &tensor));
}

static void tensors(void) {
    llmdump_tensor tensor = two_by_three();
    tensor.shape = (const int64_t[]){3, 2};
    tensor.strides = (const int64_t[]){1, 3};
    LLMDUMP_TENSOR(LLMDUMP_KIND_INPUTS, "transposed", &tensor);

    tensor = two_by_three();
    tensor.scale_count = 2;
    tensor.scales = (const float[]){0.5F, 0.25F};
    tensor.zero_points = (const int32_t[]){1, -1};
    tensor.has_token_axis = 1;
    tensor.token_axis = 1;
    tensor.first_position = 40;
    tensor.padding_before = 2;
    LLMDUMP_TENSOR(LLMDUMP_KIND_INPUTS, "quantized", &tensor);

    const unsigned char block[34] = {0};
    tensor = (llmdump_tensor){.struct_size = sizeof tensor, .data = block, .bytes = sizeof block, .rank = 1};
    tensor.shape = (const int64_t[]){32};
    tensor.dtype_code = 8;
    tensor.dtype = LLMDUMP_DTYPE_GGML;
    LLMDUMP_TENSOR(LLMDUMP_KIND_INPUTS, "ggml", &tensor);
    tensor.dtype = LLMDUMP_DTYPE_OTHER;
    LLMDUMP_TENSOR(LLMDUMP_KIND_INPUTS, "other", &tensor);

#define DTYPE(name, size) {#name, LLMDUMP_DTYPE_##name, size}
    const struct {
        const char *name;
        llmdump_dtype dtype;
        size_t bytes_of_four;
    } plain[] = {DTYPE(F64, 32), DTYPE(F32, 16), DTYPE(F16, 8),  DTYPE(BF16, 8), DTYPE(F8E4M3, 4),
                 DTYPE(F8E5M2, 4), DTYPE(I64, 32), DTYPE(I32, 16), DTYPE(I16, 8),  DTYPE(I8, 4),
                 DTYPE(U64, 32), DTYPE(U32, 16), DTYPE(U16, 8),  DTYPE(U8, 4),   DTYPE(BOOL, 4),
                 DTYPE(I4, 2),   DTYPE(U4, 2),   DTYPE(I2, 1),   DTYPE(U2, 1)};
    tensor.shape = (const int64_t[]){4};
    for (size_t index = 0; index < sizeof plain / sizeof *plain; ++index) {
        tensor.dtype = plain[index].dtype;
        tensor.bytes = plain[index].bytes_of_four;
        LLMDUMP_TENSOR(LLMDUMP_KIND_RESPONSE, plain[index].name, &tensor);
    }
    CHECK(status_now().drops == 0);
}

static llmdump_result dump_tensor(llmdump_tensor tensor) {
    return llmdump_dump_tensor(LLMDUMP_KIND_INPUTS, "x", &tensor);
}

// Dumps a good tensor with one field changed.
#define CHECK_REFUSED(code, words, change)             \
    do {                                               \
        llmdump_tensor tensor = two_by_three();        \
        tensor.change;                                 \
        CHECK_FAILS(code, words, dump_tensor(tensor)); \
    } while (0)

static void bad_input(void) {
    const llmdump_kind kind = LLMDUMP_KIND_INPUTS;
    const llmdump_tensor good = two_by_three();
    llmdump_site site = site_of(kind);
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "name is null", llmdump_dump_int(kind, NULL, 1));
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "kind", llmdump_dump_int(99, "x", 1));
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "text is null", llmdump_dump_text(kind, "x", NULL, LLMDUMP_NUL_TERMINATED));
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "data is null", llmdump_dump_bytes(kind, "x", NULL, 1));
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "negative", llmdump_dump_bytes(kind, "x", SIX, (size_t)-4));
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "dtype", llmdump_dump_list(kind, "x", 0, SIX, 1));
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "tensor is null", llmdump_dump_tensor(kind, "x", NULL));
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "site is null", llmdump_dump(NULL, "x", 1, LLMDUMP_FORM_LIST, &good));
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "form", llmdump_dump(&site, "x", 1, 99, &good));
    CHECK_REFUSED(LLMDUMP_BAD_ARGUMENT, "struct_size", struct_size = 0);
    CHECK_REFUSED(LLMDUMP_BAD_ARGUMENT, "dtype", dtype = 77);
    CHECK_REFUSED(LLMDUMP_BAD_ARGUMENT, "shape is null", shape = NULL);
    CHECK_REFUSED(LLMDUMP_BAD_ARGUMENT, "scales are null", scale_count = 1);
    site.flags = 64;
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "flag", llmdump_dump(&site, "x", 1, LLMDUMP_FORM_LIST, &good));
    site.flags = 0;
    CHECK(llmdump_get_drops(LLMDUMP_BAD_ARGUMENT) == 14);

    CHECK_FAILS(LLMDUMP_BAD_NAME, "UTF-8", llmdump_dump_int(kind, "\xff", 1));
    CHECK(llmdump_dump_int(kind, "../x", 1) == LLMDUMP_BAD_NAME);
    CHECK(llmdump_dump(&site, "a\0b", 3, LLMDUMP_FORM_LIST, &good) == LLMDUMP_BAD_NAME);
    CHECK(llmdump_get_drops(LLMDUMP_BAD_NAME) == 3);

    CHECK_REFUSED(LLMDUMP_BAD_TENSOR, "more bytes", bytes = 4);
    CHECK_REFUSED(LLMDUMP_BAD_TENSOR, "rank", rank = LLMDUMP_MAX_RANK + 1);
    CHECK_REFUSED(LLMDUMP_BAD_TENSOR, "negative", shape = ((const int64_t[]){2, -3}));
    CHECK_REFUSED(LLMDUMP_BAD_TENSOR, "overflows", shape = ((const int64_t[]){INT32_MAX, INT32_MAX}));
    CHECK_REFUSED(LLMDUMP_BAD_TENSOR, "outside", strides = ((const int64_t[]){4, 1}));
    CHECK(llmdump_dump(&site, "x", 1, LLMDUMP_FORM_TEXT, &good) == LLMDUMP_BAD_TENSOR);
    CHECK(status_now().drops == 14 + 3 + 6);

    char small[5];
    CHECK(llmdump_last_error(small, sizeof small) == 4 && strlen(small) == 4);
    CHECK(llmdump_last_error(NULL, 0) == 0 && llmdump_last_error(NULL, 9) == 0);
    CHECK(strstr(llmdump_result_message(LLMDUMP_DISK_FULL), "disk") != NULL);
    CHECK(strstr(llmdump_result_message(-1), "unknown") != NULL);
    CHECK_OK(llmdump_dump_int(kind, "after", 1));

    CHECK_OK(llmdump_pin(LLMDUMP_SETTING_NAMES, "output"));
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "name is null", llmdump_dump_int(kind, NULL, 1));
    CHECK_FAILS(LLMDUMP_BAD_NAME, "UTF-8", llmdump_dump_int(kind, "\xff", 1));
}

static void later_header(void) {
    struct {
        llmdump_tensor tensor;
        uint64_t new_field;
    } later = {two_by_three(), 0};
    later.tensor.struct_size = sizeof later;
    CHECK_OK(llmdump_dump_tensor(LLMDUMP_KIND_INPUTS, "x", &later.tensor));
    later.new_field = 1;
    CHECK_FAILS(LLMDUMP_UNSUPPORTED, "version", llmdump_dump_tensor(LLMDUMP_KIND_INPUTS, "y", &later.tensor));

    struct {
        llmdump_status status;
        uint64_t new_field;
    } report = {{.struct_size = sizeof report}, 1};
    CHECK_OK(llmdump_get_status(&report.status));
    CHECK(report.status.dumps == 1 && report.status.struct_size == sizeof report && report.new_field == 0);
}

static void pins_and_status(void) {
    char folder[LLMDUMP_MAX_PATH];
    size_t length = 0;
    const llmdump_site site = site_of(LLMDUMP_KIND_INPUTS);
    CHECK(!LLMDUMP_ENABLED(LLMDUMP_KIND_INPUTS) && !llmdump_may_dump(LLMDUMP_KIND_INPUTS));
    CHECK_FAILS(LLMDUMP_NOT_FOUND, "no run", llmdump_get_folder(folder, sizeof folder, NULL));
    CHECK(llmdump_pin(LLMDUMP_SETTING_FORMAT, "nonsense") == LLMDUMP_BAD_SETTING);
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "setting", llmdump_pin(99, "1"));
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "null", llmdump_pin(LLMDUMP_SETTING_DIR, NULL));
    CHECK_OK(llmdump_set_fact("runtime", "test"));
    CHECK_OK(llmdump_pin(LLMDUMP_SETTING_NAMES, "*,-skipped"));
    CHECK_OK(llmdump_pin(LLMDUMP_SETTING_LEVEL, "1"));
    CHECK(LLMDUMP_ENABLED(LLMDUMP_KIND_INPUTS) && !llmdump_may_dump(LLMDUMP_KIND_CACHE));
    CHECK(llmdump_wants(&site, "kept", 4) && !llmdump_wants(&site, "skipped", LLMDUMP_NUL_TERMINATED));
    LLMDUMP_INT(LLMDUMP_KIND_INPUTS, "kept", 1);
    LLMDUMP_INT(LLMDUMP_KIND_INPUTS, "skipped", 2);
    llmdump_next_sequence();
    llmdump_set_step(1);
    LLMDUMP_INT(LLMDUMP_KIND_INPUTS, "second", 3);
    const llmdump_status status = status_now();
    CHECK(status.level == 1 && status.dumps == 2 && status.bytes > 0 && status.drops == 0);

    CHECK_OK(llmdump_get_folder(folder, sizeof folder, &length));
    CHECK(length == strlen(folder) && strstr(folder, "llm_dump") != NULL);
    size_t needed = 0;
    CHECK(llmdump_get_folder(folder, length, &needed) == LLMDUMP_TOO_LONG && needed == length && folder[0] == 0);
    CHECK_OK(llmdump_get_folder(folder, length + 1, NULL));

    CHECK_OK(llmdump_unpin(LLMDUMP_SETTING_LEVEL));
    CHECK(!llmdump_may_dump(LLMDUMP_KIND_INPUTS));
    CHECK_OK(llmdump_close());
}

static void set_level_property(const char *level) {
    FILE *file = fopen("props", "w");
    CHECK(file != NULL && fprintf(file, "debug.llm.dumplevel=%s\n", level) > 0 && fclose(file) == 0);
}

static void switched_while_running(void) {
    const char *levels[] = {"0", "01", "002", "0000"};
    for (int step = 0; step < 4; ++step) {
        set_level_property(levels[step]);
        llmdump_set_step((uint64_t)step);
        LLMDUMP_INT(LLMDUMP_KIND_INPUTS, "x", step);
        LLMDUMP_INT(LLMDUMP_KIND_CACHE, "x", step);
    }
    CHECK(!llmdump_may_dump(LLMDUMP_KIND_INPUTS));
    set_level_property("00001");
    LLMDUMP_INT(LLMDUMP_KIND_PROMPT, "x", 4);
}

static void off_skips_arguments(void) {
    int evaluated = 0;
    llmdump_kind kind = LLMDUMP_KIND_PROMPT;
    LLMDUMP_INT(kind++, "x", ++evaluated);
    LLMDUMP_INT(kind++, "x", ++evaluated);
    CHECK(evaluated == 0 && kind == 2);
    CHECK_OK(llmdump_dump_int(LLMDUMP_KIND_INPUTS, NULL, 1));
}

static void print_and_dump(void *user, llmdump_log_level level, const char *message) {
    int *depth = user;
    CHECK(++*depth == 1);
    printf("%u %s\n", level, message);
    llmdump_dump_text(LLMDUMP_KIND_INPUTS, "log", message, LLMDUMP_NUL_TERMINATED);
    --*depth;
}

// With echo on, the callback's own dump logs in turn.
static void log_callback(void) {
    int depth = 0;
    CHECK_OK(llmdump_set_log_callback(print_and_dump, &depth));
    LLMDUMP_INT(LLMDUMP_KIND_INPUTS, "answer", 42);
    LLMDUMP_INT(LLMDUMP_KIND_INPUTS, NULL, 1);
    CHECK_OK(llmdump_set_log_callback(NULL, NULL));
    LLMDUMP_INT(LLMDUMP_KIND_INPUTS, "unheard", 43);
}

enum { THREADS = 8, STEPS = 20 };

static void *work_on_chunk(void *argument) {
    llmdump_site site = site_of(LLMDUMP_KIND_CHUNK_OUTPUT);
    const uint64_t chunk = *(const uint64_t *)argument;
    llmdump_tensor number = {.struct_size = sizeof number, .dtype = LLMDUMP_DTYPE_U64, .data = &chunk, .bytes = 8};
    site.flags = LLMDUMP_SITE_POSITION;
    site.position.chunk = chunk;
    for (site.position.step = 0; site.position.step < STEPS; ++site.position.step) {
        CHECK_OK(llmdump_dump(&site, "x", 1, LLMDUMP_FORM_NUMBER, &number));
        if (chunk % 2 == 0) {
            CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "name is null", llmdump_dump_int(LLMDUMP_KIND_INPUTS, NULL, 1));
        } else {
            CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "kind", llmdump_dump_int(99, "x", 1));
        }
    }
    return NULL;
}

// Several rounds, so that there are more threads with a message than there are slots for them.
static void threads(void) {
    pthread_t workers[5][THREADS];
    uint64_t chunks[5][THREADS];
    for (uint64_t round = 0; round < 5; ++round) {
        const uint64_t target = (round + 1) * THREADS * STEPS;
        for (uint64_t index = 0; index < THREADS; ++index) {
            chunks[round][index] = round * THREADS + index;
            CHECK(pthread_create(&workers[round][index], NULL, work_on_chunk, &chunks[round][index]) == 0);
        }
        // Joining is left until the end, since a joined thread's id is used again.
        while (status_now().drops < target) {
            sched_yield();
        }
    }
    for (int index = 0; index < 5 * THREADS; ++index) {
        CHECK(pthread_join(workers[index / THREADS][index % THREADS], NULL) == 0);
    }
}

RUN_SCENARIOS(SCENARIO(forms), SCENARIO(tensors), SCENARIO(bad_input), SCENARIO(later_header),
              SCENARIO(pins_and_status), SCENARIO(switched_while_running), SCENARIO(off_skips_arguments),
              SCENARIO(log_callback), SCENARIO(threads))
