"""A researcher's own ratings: how well the score agrees with them, and models that predict them."""
