// Dumps tokens through the library. Each argument is `next`, for a new sequence, or STEP:POSITION:TOKEN.
// A position of -1 gives a list. Any other gives a tensor with one token of padding.
#include <llmdump.h>
#include <stdio.h>

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++) {
        int step = 0, position = 0;
        int32_t tokens[2] = {0, 0};
        const int64_t shape[2] = {1, 2};
        if (sscanf(arguments[i], "%d:%d:%d", &step, &position, &tokens[1]) != 3) {
            llmdump_next_sequence();
            continue;
        }
        llmdump_set_step((uint64_t)step);
        llmdump_tensor tensor = {.struct_size = sizeof tensor, .dtype = LLMDUMP_DTYPE_I32, .data = tokens,
                                 .bytes = sizeof tokens, .rank = 2, .shape = shape, .has_token_axis = 1,
                                 .token_axis = 1, .first_position = (uint64_t)position, .padding_before = 1};
        if (position < 0) {
            llmdump_dump_list(LLMDUMP_KIND_INPUTS, "input_tokens", LLMDUMP_DTYPE_I32, &tokens[1], 1);
        } else {
            llmdump_dump_tensor(LLMDUMP_KIND_INPUTS, "input_tokens", &tensor);
        }
    }
    return llmdump_close();
}
