"""The earth sciences."""
