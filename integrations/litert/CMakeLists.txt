# llmdump::litert, which needs nothing of LiteRT's.
cmake_minimum_required(VERSION 3.21)
project(llmdump_litert C CXX)
include(../common/taps.cmake)

add_library(llmdump_litert STATIC src/tap.cpp)
add_library(llmdump::litert ALIAS llmdump_litert)
target_include_directories(llmdump_litert PUBLIC include)
target_link_libraries(llmdump_litert PUBLIC llmdump::llmdump PRIVATE llmdump_private_recorder)

if(LLMDUMP_EXAMPLE_RUNNER)
  find_library(LITERT_LIBRARY LiteRt REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  llmdump_private_add_runner(llmdump-litert llmdump::litert "${LITERT_LIBRARY}")
endif()
