"""Specs, results, units, launching, the page cache and file formats. Knows no suite."""
