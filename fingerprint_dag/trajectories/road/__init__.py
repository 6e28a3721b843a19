"""Where a vehicle is along and across the road, and in which lane."""
