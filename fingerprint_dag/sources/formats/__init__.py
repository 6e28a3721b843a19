"""One module for each format: what its columns mean."""
