"""Acceptance tests for AI and HPC clusters."""

__version__ = "0.1.0"
