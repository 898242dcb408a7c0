"""From a campaign file to planned cases, and which of them have to run."""
