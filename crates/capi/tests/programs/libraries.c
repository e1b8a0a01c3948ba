// Printing, templates and model folders from C99.

#include "check.h"

static char text[512];

// Calls a function that takes `buffer, capacity, length`: with spare room, just enough, and a byte too few.
#define CHECK_GIVES(expected, function, ...)                                                       \
    do {                                                                                           \
        size_t length = 0;                                                                         \
        CHECK_OK(function(__VA_ARGS__, text, sizeof text, &length));                               \
        CHECK_TEXT(text, expected);                                                                \
        CHECK(length == strlen(expected));                                                         \
        CHECK_OK(function(__VA_ARGS__, text, strlen(expected) + 1, NULL));                         \
        CHECK_TEXT(text, expected);                                                                \
        CHECK(function(__VA_ARGS__, text, strlen(expected), NULL) == LLMDUMP_TOO_LONG && !text[0]); \
    } while (0)

static bool append(void *user, const char *bytes, size_t count) {
    const size_t used = strlen(user);
    if (used + count >= sizeof text) {
        return false;
    }
    memcpy((char *)user + used, bytes, count);
    ((char *)user)[used + count] = 0;
    return true;
}

static void printing(void) {
    const int8_t four[] = {2, 4, 6, 8};
    const float scale = 0.25F;
    const llmdump_tensor tensor = {.struct_size = sizeof tensor, .dtype = LLMDUMP_DTYPE_I8, .data = four, .bytes = 4,
                                   .rank = 2, .shape = (const int64_t[]){2, 2}, .scale_count = 1, .scales = &scale};
    llmdump_print_options options = {.struct_size = sizeof options, .edge_items = 1};
    CHECK_GIVES("tensor(sizes=[2, 2], [2, 4, 6, 8])", llmdump_print, LLMDUMP_FORM_TENSOR, &tensor, NULL);
    CHECK_GIVES("(len=4)[2, ..., 8]", llmdump_print, LLMDUMP_FORM_LIST, &tensor, &options);
    CHECK_GIVES("None", llmdump_print, LLMDUMP_FORM_TENSOR, NULL, NULL);
    const llmdump_tensor *const list[] = {&tensor, NULL};
    const char *const listed = "(len=2)[\n  [0]: tensor(sizes=[2, 2], [2, ..., 8]),\n  [1]: None,\n]";
    CHECK_GIVES(listed, llmdump_print_tensors, list, 2, &options);

    const llmdump_sink sink = {append, text};
    CHECK_OK(llmdump_print_tensors_to(list, 2, &options, &sink));
    CHECK_TEXT(text, listed);
    text[0] = 0;
    options.flags = LLMDUMP_PRINT_DEQUANTIZED | LLMDUMP_PRINT_UNELIDED;
    CHECK_OK(llmdump_print_to(LLMDUMP_FORM_LIST, &tensor, &options, &sink));
    CHECK_TEXT(text, "(len=4)[0.5, 1., 1.5, 2.]");
    memset(text, 'x', sizeof text - 1);
    CHECK_FAILS(LLMDUMP_IO, "refused", llmdump_print_to(LLMDUMP_FORM_LIST, &tensor, NULL, &sink));
    options.flags = LLMDUMP_PRINT_NESTED;
    CHECK_OK(llmdump_print(LLMDUMP_FORM_TENSOR, &tensor, &options, text, sizeof text, NULL));
    CHECK(strstr(text, "[[2, 4],") != NULL);

    size_t needed = 0;
    CHECK(llmdump_print(LLMDUMP_FORM_TENSOR, NULL, NULL, NULL, 0, &needed) == LLMDUMP_TOO_LONG && needed == 4);
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "buffer is null", llmdump_print(LLMDUMP_FORM_TENSOR, NULL, NULL, NULL, 9, NULL));
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "sink is null", llmdump_print_to(LLMDUMP_FORM_TENSOR, NULL, NULL, NULL));
    options.flags = 1024;
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "flag", llmdump_print_tensors(list, 2, &options, text, sizeof text, NULL));
    CHECK_TEXT(text, "");
}

static void find_tag(void *user, const char *key, const char *description, const char *value, size_t value_length) {
    CHECK(description[0] != 0);
    if (strcmp(key, "%tag%") == 0) {
        CHECK(append(user, value, value_length));
    }
}

static void templates(void) {
    CHECK_GIVES("libraries/templates", llmdump_expand, "%tag%/%args%", NULL);
    CHECK_GIVES("t\xff-set", llmdump_expand, "%tag%-$env{LLMDUMP_WORD}", "t\xff");
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "null", llmdump_expand(NULL, NULL, text, sizeof text, NULL));

    llmdump_file_name file = {.struct_size = sizeof file, .folder = "/out/%tag%", .name = "trace", .extension = "csv",
                              .tag = "t", .has_mpi = 1, .mpi_size = 4, .mpi_rank = 2};
    CHECK_GIVES("/out/t/trace.2.csv", llmdump_compose_path, &file);
    file.folder = "not_made";
    CHECK_OK(llmdump_compose_path(&file, text, sizeof text, NULL));
    CHECK(llmdump_compose(&file, text, 8, NULL) == LLMDUMP_TOO_LONG);
    file.folder = "made";
    CHECK_OK(llmdump_compose(&file, text, sizeof text, NULL));

    char scratch[1024];
    text[0] = 0;
    CHECK_OK(llmdump_for_each_key("listed", scratch, sizeof scratch, find_tag, text));
    CHECK_TEXT(text, "listed");
    CHECK(llmdump_for_each_key(NULL, scratch, 2, find_tag, text) == LLMDUMP_TOO_LONG);
    CHECK_GIVES("run", llmdump_function_name, "void nn::Layer<float>::run(int) const");
}

static void print_file(void *user, const char *name, uint64_t bytes) {
    (void)fprintf(user, "%s %u\n", name, (unsigned)bytes);
}

static void models(void) {
    const char *const files[] = {"m/model.json", "m/model.params", "m/version.json", "m/other.params", NULL};
    llmdump_backend backend = LLMDUMP_BACKEND_UNKNOWN;
    CHECK_OK(llmdump_backend_of_files(files, 3, &backend));
    CHECK(backend == LLMDUMP_BACKEND_TVM);
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "file is null", llmdump_backend_of_files(files, 5, &backend));
    const llmdump_model_element elements[] = {
        LLMDUMP_MODEL_ELEMENT_METADATA, LLMDUMP_MODEL_ELEMENT_RELAY_EXECUTABLE, 99};
    CHECK_OK(llmdump_backend_of_elements(elements, 2, &backend));
    CHECK(backend == LLMDUMP_BACKEND_RELAYVM);
    CHECK_FAILS(LLMDUMP_BAD_ARGUMENT, "unknown", llmdump_backend_of_elements(elements, 3, &backend));

    llmdump_model_roles roles = {.struct_size = sizeof roles};
    CHECK_OK(llmdump_roles_of_files(files, 3, &roles));
    CHECK(roles.graph == files[0] && roles.parameters == files[1] && roles.library == NULL);
    CHECK_FAILS(LLMDUMP_BAD_MODEL, "model.params", llmdump_roles_of_files(files, 4, &roles));
    CHECK(last_error_has("other.params"));

    llmdump_model_identity identity = {.struct_size = sizeof identity};
    CHECK_OK(llmdump_model_identify("model", print_file, stdout, &identity));
    CHECK(identity.backend == LLMDUMP_BACKEND_TVM);
    printf("fingerprint %016llx\n", (unsigned long long)identity.fingerprint);
    CHECK(llmdump_model_identify("absent", NULL, NULL, &identity) != LLMDUMP_OK && last_error_has("absent"));
    CHECK_OK(llmdump_set_model("model"));
    CHECK_OK(llmdump_dump_int(LLMDUMP_KIND_INPUTS, "x", 1));

    llmdump_device device = 0;
    CHECK(llmdump_device_from_name("opencl", &device) == LLMDUMP_OK && device == LLMDUMP_DEVICE_OPENCL);
    CHECK(llmdump_device_from_name("npu", &device) == LLMDUMP_OK && device == LLMDUMP_DEVICE_OTHER);
    CHECK_GIVES("gpu", llmdump_device_name, LLMDUMP_DEVICE_GPU);
    CHECK_GIVES("b.so", llmdump_path_base_name, "C:\\a\\b.so");
    CHECK_GIVES("C:\\a", llmdump_path_parent_folder, "C:\\a\\b.so");
    CHECK_GIVES("\\a", llmdump_path_without_drive, "C:\\a");
    CHECK_GIVES("D:\\b", llmdump_path_list_entry, "/a::D:\\b", 1);
    CHECK(llmdump_path_list_entry("/a::D:\\b", 2, text, sizeof text, NULL) == LLMDUMP_NOT_FOUND);
}

static void backend_names(void) {
    for (llmdump_backend code = 0; llmdump_backend_name(code, text, sizeof text, NULL) == LLMDUMP_OK; ++code) {
        printf("%s %u\n", text, code);
    }
}

static void full_build(void) {
    CHECK_GIVES("nn::Layer::forward()", llmdump_demangle, "_ZN2nn5Layer7forwardEv");
    CHECK_GIVES("main", llmdump_demangle, "main");

    llmdump_device device = 0;
    CHECK_OK(llmdump_model_device("model", &device));
    CHECK(device == LLMDUMP_DEVICE_GPU);
    CHECK_OK(llmdump_model_check("model", LLMDUMP_DEVICE_GPU));
    CHECK_FAILS(LLMDUMP_DEVICE_MISMATCH, "cpu", llmdump_model_check("model", LLMDUMP_DEVICE_CPU));
    CHECK_FAILS(LLMDUMP_NOT_FOUND, "absent", llmdump_model_check("absent", LLMDUMP_DEVICE_CPU));
    CHECK_FAILS(LLMDUMP_BAD_MODEL, "empty.gguf", llmdump_model_check("empty.gguf", LLMDUMP_DEVICE_CPU));
    CHECK_FAILS(LLMDUMP_BAD_METADATA, "broken.meta", llmdump_model_device("broken.meta", &device));

    int64_t sizes[2] = {0};
    size_t rank = 0;
    CHECK(llmdump_model_input_shape("model", 0, sizes, 1, &rank) == LLMDUMP_TOO_LONG && rank == 2 && sizes[0] == 0);
    CHECK_OK(llmdump_model_input_shape("model", 0, sizes, 2, &rank));
    CHECK(sizes[0] == -1 && sizes[1] == 8);
    CHECK(llmdump_model_input_shape("model", 1, sizes, 2, &rank) == LLMDUMP_NOT_FOUND);
}

static void minimal_build(void) {
    llmdump_device device = 0;
    size_t rank = 0;
    CHECK(llmdump_demangle("_Z1fv", text, sizeof text, NULL) == LLMDUMP_UNSUPPORTED);
    text[0] = 'x';
    CHECK(llmdump_print(LLMDUMP_FORM_TENSOR, NULL, NULL, text, sizeof text, NULL) == LLMDUMP_UNSUPPORTED && !text[0]);
    CHECK_FAILS(LLMDUMP_UNSUPPORTED, "minimal", llmdump_set_model("model"));
    CHECK(llmdump_model_check("model", LLMDUMP_DEVICE_GPU) == LLMDUMP_UNSUPPORTED);
    CHECK(llmdump_model_device("model", &device) == LLMDUMP_UNSUPPORTED);
    CHECK(llmdump_model_input_shape("model", 0, NULL, 0, &rank) == LLMDUMP_UNSUPPORTED);
}

RUN_SCENARIOS(SCENARIO(printing), SCENARIO(templates), SCENARIO(models), SCENARIO(backend_names), SCENARIO(full_build),
              SCENARIO(minimal_build))
