# Reads an Android.mk by ndk-build's rules, as far as ours use them:
#   make -s -f main.mk SCRIPT=jni/Android.mk TARGET_ARCH_ABI=arm64-v8a [arguments | installed]
my-dir = $(patsubst %/,%,$(dir $(abspath $(lastword $(MAKEFILE_LIST)))))
CLEAR_VARS := $(call my-dir)/clear.mk
BUILD_EXECUTABLE := $(call my-dir)/module.mk
PREBUILT_STATIC_LIBRARY := $(BUILD_EXECUTABLE)
PREBUILT_SHARED_LIBRARY := $(BUILD_EXECUTABLE)
import-add-path = $(eval import_path := $1)
import-module = $(eval is_imported := true)$(eval include $(import_path)/$1/Android.mk)$(eval is_imported :=)

# Those that are not imported.
modules :=
include $(SCRIPT)

program := $(firstword $(modules))

# The compiler's arguments for the program.
arguments:
	@echo $(foreach module,$(program) $($(program).libraries),$($(module).arguments))

# The shared libraries that go into the app: an imported module's only if another module needs it.
installed:
	@echo $(notdir $(filter %.so,$(foreach module,$(sort $(modules) $($(program).libraries)),$($(module).arguments))))
