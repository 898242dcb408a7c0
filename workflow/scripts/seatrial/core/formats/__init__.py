"""Streaming writers and checkers for the file formats that suites put on storage."""
