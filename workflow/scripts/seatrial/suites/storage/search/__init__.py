"""The capacity search: how many accelerators storage can feed, and what sets that limit."""
