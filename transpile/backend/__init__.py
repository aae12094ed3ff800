"""From IR to Python: in-place updates, names and printing."""
