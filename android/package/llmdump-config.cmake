# find_package(llmdump) gives those of these targets that were built for the current ABI:
#
#   llmdump::llmdump   llmdump::shared           the full library, static and shared
#   llmdump::minimal   llmdump::minimal_shared   the one without std, a heap or libandroid
#   llmdump::disabled                            the headers, with every dump site compiled away

if(TARGET llmdump::disabled)
  return()
endif()

function(_llmdump_import folder static shared)
  if(NOT EXISTS "${folder}/libllmdump.a")
    return()
  endif()
  add_library(llmdump::${static} STATIC IMPORTED)
  set_target_properties(llmdump::${static} PROPERTIES
    IMPORTED_LOCATION "${folder}/libllmdump.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_llmdump_root}/include"
    INTERFACE_LINK_LIBRARIES "${ARGN}")
  add_library(llmdump::${shared} SHARED IMPORTED)
  set_target_properties(llmdump::${shared} PROPERTIES
    IMPORTED_LOCATION "${folder}/libllmdump.so"
    IMPORTED_SONAME libllmdump.so
    INTERFACE_INCLUDE_DIRECTORIES "${_llmdump_root}/include")
endfunction()

set(_llmdump_root "${CMAKE_CURRENT_LIST_DIR}")
if(ANDROID)
  set(_llmdump_abi "${CMAKE_ANDROID_ARCH_ABI}")
  if(NOT _llmdump_abi)
    set(_llmdump_abi "${ANDROID_ABI}")
  endif()
  # The NDK's toolchain file sets the first, and CMake's own support for Android the second.
  set(_llmdump_api "${ANDROID_PLATFORM_LEVEL}")
  if(NOT _llmdump_api AND CMAKE_SYSTEM_NAME STREQUAL "Android")
    set(_llmdump_api "${CMAKE_SYSTEM_VERSION}")
  endif()
  if(_llmdump_api GREATER 1 AND _llmdump_api LESS 23)
    set(llmdump_FOUND FALSE)
    set(llmdump_NOT_FOUND_MESSAGE "llmdump needs API 23: raise minSdk, or pass -DANDROID_PLATFORM=android-23")
    return()
  endif()
  _llmdump_import("${_llmdump_root}/full/${_llmdump_abi}" llmdump shared log android)
  _llmdump_import("${_llmdump_root}/minimal/${_llmdump_abi}" minimal minimal_shared log)
else()
  set(_llmdump_abi host)
  _llmdump_import("${_llmdump_root}/full/host" llmdump shared pthread dl m)
  _llmdump_import("${_llmdump_root}/minimal/host" minimal minimal_shared pthread dl m)
endif()

if(NOT TARGET llmdump::llmdump AND NOT TARGET llmdump::minimal)
  set(llmdump_FOUND FALSE)
  set(llmdump_NOT_FOUND_MESSAGE "${_llmdump_root} has no library for ${_llmdump_abi}: run android/build --abi ${_llmdump_abi}")
  return()
endif()

add_library(llmdump::disabled INTERFACE IMPORTED)
set_target_properties(llmdump::disabled PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_llmdump_root}/include"
  INTERFACE_COMPILE_DEFINITIONS LLMDUMP_DISABLE)
