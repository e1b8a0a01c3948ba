# Reads an Android.mk by ndk-build's rules, as far as ours use them, and prints the compiler's arguments for the program:
#   make -s -f main.mk SCRIPT=jni/Android.mk TARGET_ARCH_ABI=arm64-v8a
my-dir = $(patsubst %/,%,$(dir $(abspath $(lastword $(MAKEFILE_LIST)))))
CLEAR_VARS := $(call my-dir)/clear.mk
BUILD_EXECUTABLE := $(call my-dir)/module.mk
PREBUILT_STATIC_LIBRARY := $(BUILD_EXECUTABLE)
PREBUILT_SHARED_LIBRARY := $(BUILD_EXECUTABLE)

modules :=
include $(SCRIPT)

program := $(firstword $(modules))
arguments:
	@echo $(foreach module,$(program) $($(program).libraries),$($(module).arguments))
