// A plug-in that uses all that the library could hold on to, and dumps to the last.

#include "check.h"

static void ignore(void *, llmdump_log_level, const char *) {}

static void dump(const char *name) { CHECK_OK(llmdump_dump_int(LLMDUMP_KIND_INPUTS, name, 1)); }

static const struct Static {
    ~Static() { dump("static_destructor"); }
} STATIC{};

__attribute__((destructor(101))) static void last_destructor() { dump("last_destructor"); }

extern "C" __attribute__((visibility("default"))) void plug_in_run() {
    static const char CACHE[4096] = {};
    llmdump_context context{};
    llmdump_info scope;
    context.struct_size = sizeof context;
    CHECK_OK(llmdump_set_log_callback(ignore, nullptr));
    CHECK_OK(llmdump_streamer_open_file("contexts.json", LLMDUMP_STREAM_JSON));
    CHECK_OK(llmdump_scope_begin(&scope, &context, "plug-in"));
    CHECK_OK(llmdump_dump_bytes(LLMDUMP_KIND_CACHE, "k", CACHE, sizeof CACHE));
    CHECK_OK(llmdump_info_end(&scope));
}
