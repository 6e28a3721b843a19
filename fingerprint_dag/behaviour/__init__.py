"""Segments, the 27 features and the proxy labels."""
