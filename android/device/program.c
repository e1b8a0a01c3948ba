// The program of android/device-test. It runs step N when the file go.N appears in the current folder, and then
// makes done.N, so that the script knows between which steps it has changed a property.
#define _DEFAULT_SOURCE
#include <llmdump.h>
#include <stdio.h>
#include <unistd.h>

enum { STEPS = 5, CHUNKS = 2, POLL_US = 20000, MOST_POLLS = 3000 };

static bool wait_for_turn(int step) {
    char name[16];
    (void)snprintf(name, sizeof name, "go.%d", step);
    for (int polls = 0; polls < MOST_POLLS; polls++) {
        if (access(name, F_OK) == 0) return true;
        usleep(POLL_US);
    }
    return false;
}

static bool report_done(int step) {
    char name[16];
    (void)snprintf(name, sizeof name, "done.%d", step);
    FILE *file = fopen(name, "w");
    return file && fclose(file) == 0;
}

// Each dump holds its own place, so that the script knows what to expect.
static void run_step(int step) {
    llmdump_set_step((uint64_t)step);
    LLMDUMP_INT(LLMDUMP_KIND_INPUTS, "step", step);
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        const int32_t place[] = {step, chunk};
        char cache[32];
        const int length = snprintf(cache, sizeof cache, "cache %d %d", step, chunk);
        llmdump_set_chunk((uint64_t)chunk);
        LLMDUMP_LIST(LLMDUMP_KIND_CHUNK_OUTPUT, "output", LLMDUMP_DTYPE_I32, place, 2);
        LLMDUMP_BYTES(LLMDUMP_KIND_CACHE, "keys", cache, (size_t)length);
    }
}

int main(void) {
    for (int step = 0; step < STEPS; step++) {
        if (!wait_for_turn(step)) return 1;
        run_step(step);
        if (!report_done(step)) return 1;
    }
    return 0;
}
