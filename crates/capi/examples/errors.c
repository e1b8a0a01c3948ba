// Why a dump failed. With LLMDUMP_LEVEL=2 it prints:
//> the data is null

#include <llmdump.h>
#include <stdio.h>

int main(void) {
    if (llmdump_dump_bytes(LLMDUMP_KIND_INPUTS, "mask", NULL, 64) != LLMDUMP_OK) {
        char message[LLMDUMP_MAX_ERROR];
        llmdump_last_error(message, sizeof message);
        puts(message);
    }
    return 0;
}
