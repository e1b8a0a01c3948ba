"""Finds from a run what it does not say: its chunks' layers, its weights' type and its arithmetic."""
