"""The statistics that several packages share."""
