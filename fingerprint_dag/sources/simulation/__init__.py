"""A simulated freeway whose drivers have a known aggressiveness."""
