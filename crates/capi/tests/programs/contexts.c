// Debug contexts from C99.

#include "check.h"

static void dump_in_a_scope(void) {
    LLMDUMP_SCOPE(inner, "inner", "kernel");  // the line of "inner"
    LLMDUMP_INT(LLMDUMP_KIND_INPUTS, "in_inner", 1);
    CHECK(llmdump_current_scope() == &inner || llmdump_info_id(&inner) == 0);
}

static void scopes(void) {
    CHECK_OK(llmdump_streamer_open_file("contexts.json", LLMDUMP_STREAM_JSON));
    {
        LLMDUMP_SCOPE(outer, "outer", "runtime");
        const int16_t shape[] = {1, -576};
        const llmdump_context_value entries[] = {
            {.key = "shape", .value_type = LLMDUMP_CONTEXT_VALUE_NUMBERS, .dtype = LLMDUMP_DTYPE_I16,
             .data = shape, .count = 2},
            {.key = "causal", .value_type = LLMDUMP_CONTEXT_VALUE_BOOL, .integer = 1},
        };
        const llmdump_context_value map = {.value_type = LLMDUMP_CONTEXT_VALUE_MAP, .data = entries, .count = 2};
        CHECK_OK(llmdump_info_set(&outer, "mask", &map));
        CHECK_OK(llmdump_info_set_int(&outer, "heads", 9));
        CHECK_OK(llmdump_info_set_text(&outer, "piece", "a\xff"));
        dump_in_a_scope();
        LLMDUMP_INT(LLMDUMP_KIND_INPUTS, "in_outer", 2);
    }
    LLMDUMP_INT(LLMDUMP_KIND_INPUTS, "in_none", 3);
}

static void misuse(void) {
    llmdump_info first;
    llmdump_info second;
    llmdump_context context = LLMDUMP_CONTEXT("first");
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "info is null", llmdump_info_begin(NULL, &context, "runtime"));
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "context is null", llmdump_info_begin(&first, NULL, "runtime"));
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "not begun", llmdump_info_end(&first));
    CHECK_OK(llmdump_scope_begin(&first, &context, "runtime"));
    second = first;
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "moved", llmdump_info_set_int(&second, "x", 1));

    CHECK_OK(llmdump_info_set_int(&first, "x", 1));
    CHECK_FAILS(LLMDUMP_BAD_NAME, "taken", llmdump_info_set_int(&first, "x", 2));
    CHECK_FAILS(LLMDUMP_BAD_NAME, "own", llmdump_info_set_int(&first, "id", 2));
    llmdump_context_value value = {.value_type = 99};
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "type", llmdump_info_set(&first, "y", &value));
    value = (llmdump_context_value){.value_type = LLMDUMP_CONTEXT_VALUE_LIST, .data = &value, .count = 1};
    CHECK_FAILS(LLMDUMP_TOO_LONG, "nested", llmdump_info_set(&first, "y", &value));
    value.value_type = LLMDUMP_CONTEXT_VALUE_MAP;
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "key is null", llmdump_info_set(&first, "y", &value));
    char storage[32];
    CHECK_OK(llmdump_info_use_storage(&first, storage, sizeof storage));
    CHECK_FAILS(LLMDUMP_TOO_LONG, "storage", llmdump_info_set_text(&first, "y", "more than the storage has left"));

    context.name = "\xff";
    CHECK_FAILS(LLMDUMP_BAD_NAME, "UTF-8", llmdump_scope_begin(&second, &context, "runtime"));
    CHECK_OK(llmdump_info_end(&first));
    CHECK_OK(llmdump_dump_int(LLMDUMP_KIND_INPUTS, "after_outer_ended", 1));
    CHECK_OK(llmdump_info_end(&second));
    CHECK(llmdump_current_scope() == NULL && llmdump_info_id(&second) == 0);
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "ended", llmdump_info_end(&second));

    const llmdump_site site = {.struct_size = sizeof site, .kind = LLMDUMP_KIND_INPUTS, .info = &second};
    const llmdump_tensor one = {.struct_size = sizeof one, .dtype = LLMDUMP_DTYPE_U8, .data = "x", .bytes = 1};
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "ended", llmdump_dump(&site, "x", 1, LLMDUMP_FORM_TEXT, &one));
    CHECK(status_now().drops == 1);
}

static bool print_hex(void *user, const char *bytes, size_t count) {
    for (size_t index = 0; index < count; ++index) {
        printf("%02x", (unsigned char)bytes[index]);
    }
    return user == NULL;
}

static void sink(void) {
    char table[256];
    llmdump_sink output = {print_hex, NULL};
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "format", llmdump_streamer_open_sink(&output, 7, NULL, 0));
    CHECK(!llmdump_streamer_is_open());
    CHECK_OK(llmdump_streamer_open_sink(&output, LLMDUMP_STREAM_CBOR, table, sizeof table));
    { LLMDUMP_SCOPE(only, "only", "runtime"); }
    CHECK_OK(llmdump_streamer_open_sink(&output, LLMDUMP_STREAM_JSON, table, sizeof table));
    CHECK_OK(llmdump_streamer_open_file("ignored.json", LLMDUMP_STREAM_JSON));
    CHECK(llmdump_streamer_is_open());
    CHECK_OK(llmdump_streamer_close());
    printf("\n");
    output.user = &output;
    CHECK_FAILS(LLMDUMP_IO, "refused", llmdump_streamer_open_sink(&output, LLMDUMP_STREAM_CBOR, NULL, 0));
}

RUN_SCENARIOS(SCENARIO(scopes), SCENARIO(misuse), SCENARIO(sink))
