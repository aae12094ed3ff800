"""Helpers for batches whose examples differ in path or size."""
