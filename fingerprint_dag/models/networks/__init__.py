"""The transformer and the LSTM, and their training."""
