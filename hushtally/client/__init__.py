"""The device's side. It imports no server library."""
