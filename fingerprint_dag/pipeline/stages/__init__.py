"""One function for each stage: load, call the plain function that does the work, store, and state the facts."""
