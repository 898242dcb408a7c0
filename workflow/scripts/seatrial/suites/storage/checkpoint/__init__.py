"""Checkpointing: how long training stalls to save a model, and how long a restore takes."""
