"""What each command does and prints. `cli.py` imports one of these only when it is called."""
