# llmdump::executorch, the operator to link; and libllmdump_executorch_ops.so, the same to be loaded by its path.
cmake_minimum_required(VERSION 3.21)
project(llmdump_executorch C CXX)
include(../common/taps.cmake)

if(TARGET executorch)
  set(runtime executorch)
else()
  # The wheel's package, which has no targets before CMake 3.28.
  find_package(executorch CONFIG REQUIRED)
  set(runtime llmdump_private_executorch_wheel)
  add_library(${runtime} INTERFACE)
  target_include_directories(${runtime} SYSTEM INTERFACE ${EXECUTORCH_INCLUDE_DIRS})
  target_compile_definitions(${runtime} INTERFACE ${EXECUTORCH_COMPILE_DEFINITIONS})
  target_link_libraries(${runtime} INTERFACE "${EXECUTORCH_RUNTIME_LIBRARY_DIR}/libexecutorch.so")
endif()

# Objects, since nothing refers to the operator and a linker would leave it out of an archive.
add_library(llmdump_executorch OBJECT src/record.cpp)
add_library(llmdump::executorch ALIAS llmdump_executorch)
target_link_libraries(llmdump_executorch PUBLIC llmdump::llmdump ${runtime} PRIVATE llmdump_private_recorder)

add_library(llmdump_executorch_ops MODULE EXCLUDE_FROM_ALL)
target_link_libraries(llmdump_executorch_ops PRIVATE llmdump::executorch)
# A kernel cannot be taken out of the registry again.
target_link_options(llmdump_executorch_ops PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL LINKER:--gc-sections)

if(LLMDUMP_EXAMPLE_RUNNER)
  llmdump_private_add_runner(llmdump-executorch llmdump::executorch ${EXECUTORCH_LIBRARIES})
endif()
