"""Computes layers again from a run's own inputs, exactly and as a device rounds. It judges nothing."""
