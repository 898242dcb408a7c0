"""Models and prompts: where they come from, and the cache that holds them."""
