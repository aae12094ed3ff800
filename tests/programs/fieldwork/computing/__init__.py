"""Statistics, learning and algorithms."""
