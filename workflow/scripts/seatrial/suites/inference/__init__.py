"""LLM inference, by MLPerf Client's method and from its files."""
