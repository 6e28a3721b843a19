"""Encounters of two road users in the plane, and the gaps that drivers take at junctions."""
