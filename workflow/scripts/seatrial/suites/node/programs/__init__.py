"""Benchmarks that run another program: fio, perftest, or the user's own."""
