# llmdump::llama, the evaluation callback; and, when built by itself, llmdump-llama and the preloaded library.
cmake_minimum_required(VERSION 3.21)
project(llmdump_llama C CXX)

option(LLMDUMP_LLAMA_PROGRAMS "Build llmdump-llama and the library for LD_PRELOAD" ${PROJECT_IS_TOP_LEVEL})
option(LLMDUMP_LLAMA_TESTS "Build the test driver" OFF)
get_filename_component(repository "${CMAKE_CURRENT_SOURCE_DIR}/../.." ABSOLUTE)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
  add_compile_options(-Wall -Wextra -Wconversion -Wshadow)
endif()
# Newer versions deprecate `llama_decode`, and b9222 has nothing else.
add_compile_options(-Wno-deprecated-declarations)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)

# The NDK's toolchain lets packages be found only below its root paths, so the folders that the user names become some.
if(CMAKE_CROSSCOMPILING)
  list(APPEND CMAKE_FIND_ROOT_PATH ${CMAKE_PREFIX_PATH})
  if(llama_DIR)
    get_filename_component(llama_prefix "${llama_DIR}/../../.." ABSOLUTE)
    list(APPEND CMAKE_FIND_ROOT_PATH "${llama_prefix}")
  endif()
endif()

if(NOT TARGET llama)
  find_package(llama REQUIRED)
endif()

# The package that android/build makes. The archive in target/release is the build machine's, so no app can link it.
if(NOT TARGET llmdump::llmdump AND NOT LLMDUMP_LIBRARY AND (ANDROID OR llmdump_DIR))
  find_package(llmdump CONFIG QUIET PATHS "${repository}/target/package" NO_CMAKE_FIND_ROOT_PATH)
  if(NOT TARGET llmdump::llmdump)
    message(FATAL_ERROR "No full llmdump library was found for ${ANDROID_ABI}: run android/build, and pass "
      "-Dllmdump_DIR=<its package>. ${llmdump_NOT_FOUND_MESSAGE}")
  endif()
endif()

if(NOT TARGET llmdump::llmdump)
  set(LLMDUMP_LIBRARY "${repository}/target/release/libllmdump.a" CACHE FILEPATH "libllmdump.a or libllmdump.so")
  if(NOT EXISTS "${LLMDUMP_LIBRARY}")
    message(FATAL_ERROR
      "${LLMDUMP_LIBRARY} is missing: run `cargo build --release -p llmdump-capi`, or set LLMDUMP_LIBRARY")
  endif()
  find_package(Threads REQUIRED)
  add_library(llmdump::llmdump INTERFACE IMPORTED GLOBAL)
  target_include_directories(llmdump::llmdump INTERFACE "${repository}/crates/capi/include")
  target_link_libraries(llmdump::llmdump INTERFACE "${LLMDUMP_LIBRARY}" Threads::Threads ${CMAKE_DL_LIBS})
  if(ANDROID)
    target_link_libraries(llmdump::llmdump INTERFACE log android)
  endif()
endif()

add_library(llmdump_llama STATIC
  src/attach.cpp src/batch.cpp src/caches.cpp src/graph_facts.cpp src/layers.cpp src/model_facts.cpp src/nodes.cpp
  src/prompts.cpp src/puzzles.cpp src/shared_cache.cpp src/slots.cpp src/tap.cpp src/tensors.cpp src/timeline.cpp)
add_library(llmdump::llama ALIAS llmdump_llama)
# As one unit it builds several times sooner, and the small tests that each node meets are inlined.
set_target_properties(llmdump_llama PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(llmdump_llama PUBLIC include)
target_link_libraries(llmdump_llama PUBLIC llama llmdump::llmdump)

if(LLMDUMP_LLAMA_PROGRAMS)
  add_executable(llmdump-llama programs/main.cpp programs/options.cpp programs/replay.cpp programs/text.cpp)
  set_target_properties(llmdump-llama PROPERTIES UNITY_BUILD ON)
  target_link_libraries(llmdump-llama PRIVATE llmdump::llama)
  add_executable(long-run EXCLUDE_FROM_ALL cases/long_run.cpp)
  target_link_libraries(long-run PRIVATE llmdump::llama)

  if(CMAKE_SYSTEM_NAME MATCHES "Linux|Android" AND GGML_BUILD_COMMIT)
    add_library(llmdump-preload MODULE preload/batches.cpp preload/contexts.cpp preload/memory.cpp preload/text.cpp)
    set_target_properties(llmdump-preload PROPERTIES UNITY_BUILD ON)
    target_include_directories(llmdump-preload PRIVATE src)
    file(STRINGS "${LLAMA_INCLUDE_DIR}/llama.h" process REGEX " llama_process\\(")
    if(process)
      target_compile_definitions(llmdump-preload PRIVATE LLMDUMP_HAS_LLAMA_PROCESS)
    endif()
    target_compile_definitions(llmdump-preload PRIVATE LLMDUMP_GGML_COMMIT="${GGML_BUILD_COMMIT}")
    target_link_libraries(llmdump-preload PRIVATE llmdump::llama ${CMAKE_DL_LIBS})
    target_link_options(llmdump-preload PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)
  endif()
endif()

if(LLMDUMP_LLAMA_TESTS)
  add_executable(driver tests/driver.cpp programs/options.cpp)
  target_include_directories(driver PRIVATE programs)
  target_link_libraries(driver PRIVATE llmdump::llama)
endif()
