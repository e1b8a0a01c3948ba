// Ordinary things that a host does, which must harm neither it nor its dumps.

#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

enum { OWN_FILES = 16, THREADS = 20 };

// Too long for a recording's tail, so it needs the file at once.
static const char LARGE[128 << 10];

static void dump_step(uint64_t step) {
    llmdump_set_position(step, 0);
    CHECK_OK(llmdump_dump_int(LLMDUMP_KIND_INPUTS, "small", 1));
    CHECK_OK(llmdump_dump_bytes(LLMDUMP_KIND_CHUNK_OUTPUT, "large", LARGE, sizeof LARGE));
}

static void close_all(void) {
    for (int descriptor = 3; descriptor < 3 + OWN_FILES; ++descriptor) {
        close(descriptor);
    }
}

static void contexts_after_closing(void) {
    CHECK_OK(llmdump_streamer_open_file("contexts.json", LLMDUMP_STREAM_JSON));
    close_all();
    const int own = open("own", O_RDWR | O_CREAT, 0600);
    CHECK_FAILS(LLMDUMP_IO, "has closed", llmdump_streamer_close());
    CHECK(lseek(own, 0, SEEK_END) == 0);

    CHECK(close(own) == 0); // A device keeps no offset.
    CHECK_OK(llmdump_streamer_open_file("/dev/null", LLMDUMP_STREAM_JSON));
    close_all();
    CHECK(open("own", O_RDWR) == own);
    CHECK_FAILS(LLMDUMP_IO, "has closed", llmdump_streamer_close());
    CHECK(lseek(own, 0, SEEK_END) == 0);
}

static void becomes_a_daemon(void) {
    CHECK(mkdir("elsewhere", 0700) == 0);
    dump_step(0);
    CHECK(chdir("elsewhere") == 0);
    close_all();
    dump_step(1);
    close_all(); // Its exit must end the run too.
}

static void cancellation_point(void *user, llmdump_log_level level, const char *message) {
    (void)user, (void)level, (void)message;
    pthread_testcancel();
}

static bool cancellable_sink(void *user, const char *bytes, size_t count) {
    (void)user, (void)bytes, (void)count;
    pthread_testcancel();
    return true;
}

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static uint64_t steps;

// The request is pending from the start, so any cancellation point within the library would act on it.
static void *dump_while_cancelled(void *has_finished) {
    llmdump_sink sink = {cancellable_sink, NULL};
    llmdump_device device;
    CHECK(pthread_cancel(pthread_self()) == 0);
    CHECK(pthread_mutex_lock(&turn) == 0);
    CHECK_OK(llmdump_set_log_callback(steps % 2 ? cancellation_point : NULL, NULL));
    dump_step(steps++);
    CHECK_OK(llmdump_streamer_open_sink(&sink, LLMDUMP_STREAM_JSON, NULL, 0));
    CHECK_OK(llmdump_streamer_close());
    CHECK(llmdump_model_device("missing.meta", &device) != LLMDUMP_OK);
    CHECK(pthread_mutex_unlock(&turn) == 0);
    // These contend for the library's lock.
    for (int call = 0; call < 200; ++call) {
        status_now();
    }
    *(bool *)has_finished = true;
    pthread_testcancel();
    return NULL;
}

static void cancels_threads(void) {
    pthread_t threads[THREADS];
    bool has_finished[THREADS] = {false};
    for (int index = 0; index < THREADS; ++index) {
        CHECK(pthread_create(&threads[index], NULL, dump_while_cancelled, &has_finished[index]) == 0);
    }
    for (int index = 0; index < THREADS; ++index) {
        void *result = NULL;
        CHECK(pthread_join(threads[index], &result) == 0);
        CHECK(result == PTHREAD_CANCELED && has_finished[index]); // NOLINT(performance-no-int-to-ptr)
    }
    dump_step(steps);
}

// It runs after the library's own hook, which was registered later.
static void dump_late(void) { dump_step(1); }

__attribute__((destructor)) static void dump_last(void) {
    if (steps == UINT64_MAX) {
        dump_step(2);
    }
}

static void dumps_as_it_exits(void) {
    CHECK(atexit(dump_late) == 0);
    steps = UINT64_MAX;
    dump_step(0);
}

RUN_SCENARIOS(SCENARIO(contexts_after_closing), SCENARIO(becomes_a_daemon), SCENARIO(cancels_threads),
              SCENARIO(dumps_as_it_exits))
