"""From result files to what they say."""
