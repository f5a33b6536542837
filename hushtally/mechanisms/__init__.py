"""What a device does to a value, and how its reports are summed. `foo_bar.py` defines `FooBar`."""
