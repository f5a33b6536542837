"""The code that the privacy guarantee rests on. README.md maps each rule to its function."""
