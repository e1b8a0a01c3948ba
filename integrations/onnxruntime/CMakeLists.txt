# llmdump::onnxruntime, the operator to link; and libllmdump_onnxruntime_ops.so, the same to be loaded by its path.
cmake_minimum_required(VERSION 3.21)
project(llmdump_onnxruntime C CXX)
include(../common/taps.cmake)

# The operator needs only the headers, as the runtime hands it its functions.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h REQUIRED NO_CMAKE_FIND_ROOT_PATH
  PATH_SUFFIXES headers onnxruntime onnxruntime/core/session)

add_library(llmdump_onnxruntime STATIC src/record.cpp)
add_library(llmdump::onnxruntime ALIAS llmdump_onnxruntime)
target_include_directories(llmdump_onnxruntime PUBLIC include)
target_include_directories(llmdump_onnxruntime SYSTEM PUBLIC "${ONNXRUNTIME_INCLUDE_DIR}")
target_link_libraries(llmdump_onnxruntime PUBLIC llmdump::llmdump PRIVATE llmdump_private_recorder)

add_library(llmdump_onnxruntime_ops MODULE src/library.cpp)
target_link_libraries(llmdump_onnxruntime_ops PRIVATE llmdump::onnxruntime)
# The runtime unloads the library with each session, and the run must outlast that.
target_link_options(llmdump_onnxruntime_ops PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL LINKER:--gc-sections)

if(LLMDUMP_EXAMPLE_RUNNER)
  find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  llmdump_private_add_runner(llmdump-onnxruntime llmdump::onnxruntime "${ONNXRUNTIME_LIBRARY}")
  # conda's library needs the newer libstdc++ that lies beside it.
  target_link_options(llmdump-onnxruntime PRIVATE LINKER:--allow-shlib-undefined)
endif()
