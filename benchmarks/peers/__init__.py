"""Other ways from a portal export to labels, to time the product against. They share no code with it."""
