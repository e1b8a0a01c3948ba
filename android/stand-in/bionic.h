// What a test can ask of the stand-in for bionic.
#ifndef BIONIC_H
#define BIONIC_H

struct stand_in_calls {
    unsigned area_serial, find, serial, read;
    unsigned sections_begun, sections_ended;
};

extern struct stand_in_calls stand_in_calls;

// Maps the property area at a new address and closes the old one to readers, as the zygote may.
void stand_in_reload_properties(void);

#endif
