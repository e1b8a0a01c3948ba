// The SDK's shape: a runtime library with hidden symbols, and a program that uses it. Built twice.

#include <llmdump/mtk/dump.h>

__attribute__((visibility("default"))) void runLayer();

#ifdef BUILD_RUNTIME
void runLayer() {
    SET_DUMP_CHUNK_INDEX(4);
    DumpHandler::instance().fromValue("from_runtime", 1);
}
#else
int main() {
    SET_DUMP_INDEX(9);
    DumpHandler::instance().setDumpType(DumpType::CHUNK_OUT);
    runLayer();
    DUMP(CHUNK_OUT).fromValue("from_program", 2);
}
#endif
