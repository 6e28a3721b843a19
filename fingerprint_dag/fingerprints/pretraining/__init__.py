"""Training the shipped encoder on simulated drivers."""
