#!/usr/bin/env bash
# `llmdump diagnose` on the simulated device: its 33 faults, those that have no experiment, and those from the field.
# shellcheck source=.ci/scoring.sh
source "$(dirname "$0")/../scoring.sh"

# The gates are the targets.
simulate plant.py catalogue
score catalogue --weights clean --require 31 20 0

# These are here to get no wrong cause. Their hits are held to the same share as the others'.
simulate plant.py unlisted --unlisted
score unlisted --weights clean --require 9 0 0

simulate plant_field.py field
score field --weights clean --require 26 0 0
exit "$failed"
