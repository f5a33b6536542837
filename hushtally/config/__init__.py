"""The configuration file, and the values that it is read into."""
