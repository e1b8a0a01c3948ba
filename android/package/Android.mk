# Prebuilt modules for ndk-build: llmdump (static) and llmdump_shared.
# Set LLMDUMP_VARIANT := minimal for the minimal library. Include this file last, since it changes LOCAL_PATH.
LOCAL_PATH := $(call my-dir)
LLMDUMP_VARIANT ?= full
llmdump_folder := $(LLMDUMP_VARIANT)/$(TARGET_ARCH_ABI)

ifeq ($(wildcard $(LOCAL_PATH)/$(llmdump_folder)/libllmdump.a),)
$(error $(LOCAL_PATH) has no $(LLMDUMP_VARIANT) library for $(TARGET_ARCH_ABI): build it with android/build, or narrow APP_ABI)
endif

include $(CLEAR_VARS)
LOCAL_MODULE := llmdump
LOCAL_SRC_FILES := $(llmdump_folder)/libllmdump.a
LOCAL_EXPORT_C_INCLUDES := $(LOCAL_PATH)/include
LOCAL_EXPORT_LDLIBS := -llog $(if $(filter full,$(LLMDUMP_VARIANT)),-landroid)
include $(PREBUILT_STATIC_LIBRARY)

# ndk-build installs every shared library that is declared here, but an imported one only if a module needs it.
llmdump_root := $(LOCAL_PATH)
$(call import-add-path,$(llmdump_root))
$(call import-module,llmdump_shared)
