"""Sparse Jacobians: finding their patterns, colouring them, and remembering both."""
