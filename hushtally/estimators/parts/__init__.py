"""Statistics that several estimators share."""
