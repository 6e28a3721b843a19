"""Each vehicle's own motion, as unbroken tracks."""
