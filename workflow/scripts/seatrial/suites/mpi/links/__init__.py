"""Latency and bandwidth between pairs of nodes, and which node or link is slow."""
