// Printing, a path template and a model folder. With LLMDUMP_LEVEL=2 it prints:
//> tensor(sizes=[2, 3], [1., 2.5, ..., 5., 6e-07])
//> out/llama/level2
//> gguf

#include <llmdump.h>
#include <stdio.h>

int main(void) {
    char text[256];
    const float values[] = {1, 2.5F, 3, 4, 5, 6e-7F};
    const llmdump_tensor tensor = {
        .struct_size = sizeof tensor, .dtype = LLMDUMP_DTYPE_F32, .data = values, .bytes = sizeof values,
        .rank = 2, .shape = (const int64_t[]){2, 3},
    };
    const llmdump_print_options options = {.struct_size = sizeof options, .edge_items = 2};
    if (llmdump_print(LLMDUMP_FORM_TENSOR, &tensor, &options, text, sizeof text, NULL) == LLMDUMP_OK) {
        puts(text);
    }

    if (llmdump_expand("out/%tag%/level$env{LLMDUMP_LEVEL}", "llama", text, sizeof text, NULL) == LLMDUMP_OK) {
        puts(text);
    }

    const char *const files[] = {"tokenizer.json", "smollm2.gguf"};
    llmdump_backend backend = LLMDUMP_BACKEND_UNKNOWN;
    llmdump_backend_of_files(files, 2, &backend);
    llmdump_backend_name(backend, text, sizeof text, NULL);
    puts(text);
    return 0;
}
