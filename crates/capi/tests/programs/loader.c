// Loads and unloads a plug-in, and prints what the process holds after each time.

#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#include "check.h"

static int descriptors(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < 256; ++descriptor) {
        count += fcntl(descriptor, F_GETFD) != -1;
    }
    return count;
}

static unsigned first_free_key(void) {
    pthread_key_t key;
    CHECK(pthread_key_create(&key, NULL) == 0 && pthread_key_delete(key) == 0);
    return key;
}

static unsigned long mapped_pages(void) {
    char text[64] = {0};
    const int file = open("/proc/self/statm", O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
    return strtoul(text, NULL, 10);
}

static bool is_folder_locked(void) {
    const int folder = open("llm_dump", O_RDONLY);
    if (folder < 0) {
        return false;
    }
    const bool is_locked = flock(folder, LOCK_EX | LOCK_NB) != 0;
    CHECK(close(folder) == 0);
    return is_locked;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    for (int load = 0; load <= 4; ++load) {
        printf("%d descriptors, key %u, lock %d; %lu pages\n", descriptors(), first_free_key(), is_folder_locked(),
               mapped_pages());
        void (*run)(void) = NULL;
        void *plug_in = dlopen(argv[1], RTLD_NOW);
        CHECK(plug_in != NULL);
        *(void **)&run = dlsym(plug_in, "plug_in_run");
        run();
        CHECK(dlclose(plug_in) == 0 && dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) == NULL);
    }
    return 0;
}
