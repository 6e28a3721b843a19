"""Which rows of which files make up each recording, and what it is called."""
