"""What surrounds a vehicle: its leader, and the traffic."""
