"""What a table of a logger needs before it is a part: its times, its units and its trips."""
