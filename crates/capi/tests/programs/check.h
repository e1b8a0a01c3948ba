// What the test programs share. Each runs the scenario that its first argument names.

#ifndef LLMDUMP_TEST_CHECK_H
#define LLMDUMP_TEST_CHECK_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <llmdump.h>

static inline void check(bool holds, const char *condition, const char *file, int line) {
    if (!holds) {
        char error[LLMDUMP_MAX_ERROR];
        llmdump_last_error(error, sizeof error);
        (void)fprintf(stderr, "%s:%d: %s is false; the last error is \"%s\"\n", file, line, condition, error);
        abort();
    }
}

static inline bool last_error_has(const char *words) {
    char error[LLMDUMP_MAX_ERROR];
    llmdump_last_error(error, sizeof error);
    return strstr(error, words) != NULL;
}

#define CHECK(...) check((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define CHECK_OK(...) CHECK((__VA_ARGS__) == LLMDUMP_OK)
#define CHECK_FAILS(code, words, ...) CHECK((__VA_ARGS__) == (code) && last_error_has(words))
#define CHECK_TEXT(text, expected) CHECK(strcmp(text, expected) == 0)

typedef struct scenario {
    const char *name;
    void (*run)(void);
} scenario;

#define SCENARIO(function) {#function, function}

#define RUN_SCENARIOS(...)                                                              \
    int main(int argc, char **argv) {                                                   \
        const scenario all[] = {__VA_ARGS__};                                           \
        for (size_t index = 0; argc > 1 && index < sizeof all / sizeof *all; ++index) { \
            if (strcmp(all[index].name, argv[1]) == 0) {                                \
                all[index].run();                                                       \
                return 0;                                                               \
            }                                                                           \
        }                                                                               \
        return 2;                                                                       \
    }

static inline llmdump_status status_now(void) {
    llmdump_status status;
    status.struct_size = sizeof status;
    CHECK_OK(llmdump_get_status(&status));
    return status;
}

#endif
