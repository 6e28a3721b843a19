"""Networks, baselines, their training and their evaluation."""
