// The least that a runtime does: dump its prompt, mark each step and layer, and dump the layer's output.
#include <llmdump.h>

int main(void) {
    const float hidden[] = {0.5f, -1.0f, 2.0f, 4.0f};
    const int64_t shape[] = {1, 4};
    const llmdump_tensor output = {
        .struct_size = sizeof output,
        .dtype = LLMDUMP_DTYPE_F32,
        .data = hidden,
        .bytes = sizeof hidden,
        .rank = 2,
        .shape = shape,
    };
    LLMDUMP_TEXT(LLMDUMP_KIND_PROMPT, "text", "Hello", LLMDUMP_NUL_TERMINATED);
    llmdump_set_step(0);
    llmdump_set_chunk(0);
    LLMDUMP_TENSOR(LLMDUMP_KIND_CHUNK_OUTPUT, "output", &output);
    return 0;
}
