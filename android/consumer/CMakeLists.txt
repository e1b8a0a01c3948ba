# cmake -S android/consumer -B target/consumer -Dllmdump_DIR="$PWD/target/package"
cmake_minimum_required(VERSION 3.18)
project(hello C)

set(LLMDUMP_TARGET llmdump::llmdump CACHE STRING "Which of the package's targets to link")
find_package(llmdump 0.1 CONFIG REQUIRED)

add_executable(hello hello.c)
target_link_libraries(hello PRIVATE ${LLMDUMP_TARGET})
