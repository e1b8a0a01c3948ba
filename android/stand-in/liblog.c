// Stands in for liblog where the real one is not linked: one line on stderr for each message, as `logcat -v tag` shows it.
#include <stdio.h>

int __android_log_write(int priority, const char *tag, const char *text) {
    return fprintf(stderr, "%c/%s: %s\n", "??VDIWEF"[priority & 7], tag, text);
}
