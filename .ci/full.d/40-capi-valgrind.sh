#!/usr/bin/env bash
# The C ABI's step, with the tests of the manual and of the MediaTek-style header under valgrind too.
exec bash "$(dirname "$0")/../steps/40-capi.sh" --full
