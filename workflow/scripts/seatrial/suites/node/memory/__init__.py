"""Copies to, from, within and between GPUs, and the host's own memory."""
