"""Other ways to the same tables, to time the product against. They share no code with it."""
