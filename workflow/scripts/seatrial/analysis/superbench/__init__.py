"""SuperBench's result analysis: its names, raw results, rules and baselines."""
