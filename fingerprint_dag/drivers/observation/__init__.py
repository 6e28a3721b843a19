"""What each driver did, before any comparison with others."""
