// What Android object code needs on top of glibc: bionic's property functions and errno, and libandroid's tracing.
#include "bionic.h"

#include <errno.h>

#include "property_area.h"

struct stand_in_calls stand_in_calls;

// Null if there is no file, as before bionic has initialised it.
static struct property_area *area;

__attribute__((constructor)) void stand_in_reload_properties(void) {
    if (area) mprotect(area, sizeof *area, PROT_NONE);
    const int file = open(area_path(), O_RDONLY);
    area = map_area(file, PROT_READ);
    close(file);
}

int *__errno(void) { return &errno; }

uint32_t __system_property_area_serial(void) {
    stand_in_calls.area_serial++;
    return area ? area->serial : UINT32_MAX;
}

const struct property *__system_property_find(const char *name) {
    stand_in_calls.find++;
    // Before API 26, no property can have a longer name.
    if (strlen(name) >= NAME_BYTES) abort();
    return find_property(area, name);
}

uint32_t __system_property_serial(const struct property *property) {
    stand_in_calls.serial++;
    return property->serial;
}

int __system_property_read(const struct property *property, char *name, char *value) {
    stand_in_calls.read++;
    if (name) memcpy(name, property->name, NAME_BYTES);
    return read_property(property, value);
}

void ATrace_beginSection(const char *name) {
    if (strcmp(name, "llmdump") != 0) abort();
    stand_in_calls.sections_begun++;
}

void ATrace_endSection(void) {
    if (++stand_in_calls.sections_ended > stand_in_calls.sections_begun) abort();
}
