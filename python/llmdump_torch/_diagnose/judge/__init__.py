"""Judges the embeddings, the layers and the head against their replays."""
