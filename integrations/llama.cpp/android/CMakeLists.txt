# An app's native library with llama.cpp and llmdump. Gradle passes the toolchain, and these go in its `arguments`:
#
#   -Dllmdump_DIR=<the package that android/build made>
#   -DLLAMA_SOURCE=<llama.cpp's source>, or -DCMAKE_PREFIX_PATH=<where it is installed for this ABI>
cmake_minimum_required(VERSION 3.21)
project(app C CXX)

if(LLAMA_SOURCE)
  add_subdirectory("${LLAMA_SOURCE}" llama.cpp)
endif()
add_subdirectory(.. llmdump)

add_library(app SHARED app.c)
target_link_libraries(app PRIVATE llmdump::llama)
# Newer versions deprecate `llama_decode`, and b9222 has nothing else.
target_compile_options(app PRIVATE -Wno-deprecated-declarations)
