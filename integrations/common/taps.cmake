# What the integrations of exported models share. Each includes this after its project().
# A name with `private` in it may change.

option(LLMDUMP_EXAMPLE_RUNNER "Build the small app that smollm2.sh runs" ${PROJECT_IS_TOP_LEVEL})
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
  add_compile_options(-Wall -Wextra -Wshadow)
endif()

if(NOT TARGET llmdump::llmdump)
  # The NDK's toolchain would look only below its own root.
  find_package(llmdump 0.2 CONFIG REQUIRED NO_CMAKE_FIND_ROOT_PATH)
endif()

if(NOT TARGET llmdump_private_recorder)
  add_library(llmdump_private_recorder STATIC "${CMAKE_CURRENT_LIST_DIR}/recorder.cpp")
  target_include_directories(llmdump_private_recorder PUBLIC "${CMAKE_CURRENT_LIST_DIR}")
  target_link_libraries(llmdump_private_recorder PUBLIC llmdump::llmdump)
endif()

# llmdump_private_add_runner(NAME LIBRARY...): a program of runner.cpp and this folder's decoder.cpp.
function(llmdump_private_add_runner name)
  add_executable(${name} "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/runner.cpp" src/decoder.cpp)
  target_link_libraries(${name} PRIVATE llmdump_private_recorder ${ARGN})
endfunction()
