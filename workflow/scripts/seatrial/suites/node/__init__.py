"""Benchmarks of the parts of one node."""
