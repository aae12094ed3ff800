"""Calls of functions with source, of library functions, and of rules."""
