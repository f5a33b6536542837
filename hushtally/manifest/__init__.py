"""What an app is given: the manifest, and the notice for its users."""
