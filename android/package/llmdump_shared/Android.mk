# The shared library. ../Android.mk imports this file.
LOCAL_PATH := $(llmdump_root)

include $(CLEAR_VARS)
LOCAL_MODULE := llmdump_shared
LOCAL_SRC_FILES := $(llmdump_folder)/libllmdump.so
LOCAL_EXPORT_C_INCLUDES := $(LOCAL_PATH)/include
include $(PREBUILT_SHARED_LIBRARY)
