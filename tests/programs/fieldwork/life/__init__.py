"""Biology and medicine."""
