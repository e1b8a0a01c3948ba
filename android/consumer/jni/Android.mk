# ndk-build -C android/consumer
LOCAL_PATH := $(call my-dir)
LLMDUMP_DIR ?= $(LOCAL_PATH)/../../../target/package

include $(CLEAR_VARS)
LOCAL_MODULE := hello
LOCAL_SRC_FILES := ../hello.c
LOCAL_STATIC_LIBRARIES := llmdump
include $(BUILD_EXECUTABLE)

include $(LLMDUMP_DIR)/Android.mk
