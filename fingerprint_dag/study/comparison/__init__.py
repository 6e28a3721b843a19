"""Differences between groups of drivers, with intervals."""
