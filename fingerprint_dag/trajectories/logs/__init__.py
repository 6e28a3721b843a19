"""A vehicle's own log, in which each sensor has its own clock and its own faults."""
