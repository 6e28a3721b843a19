"""Tests of the score on the user's own data."""
