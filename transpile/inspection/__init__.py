"""Showing the generated code, and what it costs."""
