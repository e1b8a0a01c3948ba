// A runtime that the tests steer: it takes one command a line on stdin, and answers each with one line.
#define _GNU_SOURCE
#include <llmdump.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../stand-in/bionic.h"

// From rust_app.rs, when that is linked.
__attribute__((weak)) int rust_app_run(void);

// Dumps the floats 0, 1, 2 and 1000 as `name`.
static llmdump_result dump(llmdump_kind kind, const char *name) {
    static const float values[] = {0, 1, 2, 1000};
    static const int64_t shape[] = {2, 2};
    const llmdump_tensor tensor = {.struct_size = sizeof tensor,
                                   .dtype = LLMDUMP_DTYPE_F32,
                                   .data = values,
                                   .bytes = sizeof values,
                                   .rank = 2,
                                   .shape = shape};
    return LLMDUMP_ENABLED(kind) ? llmdump_dump_tensor(kind, name, &tensor) : LLMDUMP_OK;
}

static llmdump_result dump_in_scope(llmdump_kind kind, const char *name) {
    LLMDUMP_SCOPE(scope, "attention", "runtime");
    return dump(kind, name);
}

// The child answers from here on, under `uid`, as a child of the zygote would.
static void continue_in_child(uid_t uid) {
    const pid_t child = fork();
    int status = 0;
    if (child != 0) exit(child > 0 && waitpid(child, &status, 0) == child && status == 0 ? 0 : 1);
    stand_in_reload_properties();
    if (setresuid(uid, uid, uid) != 0) abort();
}

static void print_calls(void) {
    const struct stand_in_calls calls = stand_in_calls;
    printf("{\"area_serial\":%u,\"find\":%u,\"serial\":%u,\"read\":%u,\"sections_begun\":%u,\"sections_ended\":%u}",
           calls.area_serial, calls.find, calls.serial, calls.read, calls.sections_begun, calls.sections_ended);
    stand_in_calls = (struct stand_in_calls){0};
}

static void obey(const char *command, unsigned number, const char *text) {
    char buffer[LLMDUMP_MAX_PATH] = "";
    llmdump_status status = {.struct_size = sizeof status};
    if (strcmp(command, "step") == 0) {
        llmdump_set_step(number);
    } else if (strcmp(command, "steps") == 0) {
        for (unsigned step = 0; step < number; step++) llmdump_set_step(step);
    } else if (strcmp(command, "prompt") == 0) {
        LLMDUMP_TEXT(LLMDUMP_KIND_PROMPT, "text", text, LLMDUMP_NUL_TERMINATED);
    } else if (strcmp(command, "dump") == 0) {
        printf("%d", dump(number, text));
    } else if (strcmp(command, "scoped") == 0) {
        printf("%d", dump_in_scope(number, text));
    } else if (strcmp(command, "pin") == 0) {
        printf("%d", llmdump_pin(number, text));
    } else if (strcmp(command, "allow") == 0) {
        llmdump_allow_properties_outside_app(number);
    } else if (strcmp(command, "level") == 0 && llmdump_get_status(&status) == LLMDUMP_OK) {
        printf("%u", status.level);
    } else if (strcmp(command, "folder") == 0) {
        (void)llmdump_get_folder(buffer, sizeof buffer, NULL);
    } else if (strcmp(command, "calls") == 0) {
        print_calls();
    } else if (strcmp(command, "fork") == 0) {
        continue_in_child(number);
    } else if (strcmp(command, "rust_app") == 0 && rust_app_run) {
        printf("%d", rust_app_run());
    } else {
        abort();
    }
    puts(buffer);
}

// A command is a word, a number and any text, with one space after each of the first two.
int main(void) {
    char line[2048];
    while (fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        char *rest = line;
        const char *command = strsep(&rest, " ");
        const char *number = strsep(&rest, " ");
        if (!rest) abort();
        obey(command, (unsigned)strtoul(number, NULL, 10), strsep(&rest, "\n"));
    }
    return 0;
}
