"""Fitted drivers as a SUMO population, and the simulations that test it."""
