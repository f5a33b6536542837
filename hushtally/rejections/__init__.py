"""What was not counted: explaining it to the operator, and replaying it."""
