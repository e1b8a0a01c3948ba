// `setprop NAME VALUE` for the stand-in's area. Under the name `getprop`, it prints a value instead.
#include <stdio.h>
#include <sys/file.h>

#include "property_area.h"

static bool set(struct property_area *area, const char *name, const char *value) {
    const size_t length = strlen(value);
    if (strlen(name) >= NAME_BYTES || length >= VALUE_BYTES) return false;
    struct property *property = find_property(area, name);
    if (property) {
        const uint32_t dirty = property->serial | 1;
        property->serial = dirty;
        memcpy(property->value, value, length + 1);
        property->serial = (uint32_t)length << 24 | ((dirty + 1) & 0xffffff);
    } else if (area->count < MOST_PROPERTIES) {
        property = &area->properties[area->count];
        memcpy(property->name, name, strlen(name) + 1);
        memcpy(property->value, value, length + 1);
        property->serial = (uint32_t)length << 24;
        area->count++;
    } else {
        return false;
    }
    area->serial++;
    return true;
}

int main(int argc, char **argv) {
    const int file = open(area_path(), O_RDWR | O_CREAT, 0644);
    struct property_area *area = NULL;
    if (flock(file, LOCK_EX) == 0 && ftruncate(file, sizeof *area) == 0) area = map_area(file, PROT_READ | PROT_WRITE);
    if (area && argc == 2 && strstr(argv[0], "getprop")) {
        char value[VALUE_BYTES] = "";
        const struct property *property = find_property(area, argv[1]);
        if (property) read_property(property, value);
        return puts(value) < 0;
    }
    if (area && argc == 3 && set(area, argv[1], argv[2])) return 0;
    (void)fputs("setprop: failed to set the property\n", stderr);
    return 1;
}
