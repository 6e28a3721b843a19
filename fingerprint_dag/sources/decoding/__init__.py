"""From bytes to rows and cells, whatever the format."""
