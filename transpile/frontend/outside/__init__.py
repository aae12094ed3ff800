"""The world outside the function: its inputs, and code that is not read."""
