"""Many campaigns over time: which nodes drift, and what shifted in the whole fleet."""
