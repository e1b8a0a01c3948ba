// A file that stands in for Android's property area, shared between processes. Its serials follow bionic's rules.
#ifndef PROPERTY_AREA_H
#define PROPERTY_AREA_H

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { NAME_BYTES = 32, VALUE_BYTES = 92, MOST_PROPERTIES = 64 };

struct property {
    // The value's length in the top byte, and a count that is odd while the value is being written.
    _Atomic uint32_t serial;
    char value[VALUE_BYTES];
    char name[NAME_BYTES];
};

struct property_area {
    // Rises after any property is added or set.
    _Atomic uint32_t serial;
    _Atomic uint32_t count;
    struct property properties[MOST_PROPERTIES];
};

static inline const char *area_path(void) {
    const char *path = getenv("STAND_IN_PROPERTIES");
    return path ? path : "/dev/__properties__";
}

static inline struct property_area *map_area(int file, int protection) {
    void *area = mmap(NULL, sizeof(struct property_area), protection, MAP_SHARED, file, 0);
    return area == MAP_FAILED ? NULL : area;
}

static inline struct property *find_property(struct property_area *area, const char *name) {
    for (uint32_t index = 0; area && index < area->count; index++) {
        if (strcmp(area->properties[index].name, name) == 0) return &area->properties[index];
    }
    return NULL;
}

static inline int read_property(const struct property *property, char value[VALUE_BYTES]) {
    for (;;) {
        const uint32_t serial = property->serial;
        memcpy(value, property->value, (serial >> 24) + 1);
        atomic_thread_fence(memory_order_acquire);
        if (serial % 2 == 0 && serial == property->serial) return (int)(serial >> 24);
    }
}

#endif
