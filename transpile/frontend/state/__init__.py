"""What the abstract interpreter holds: values, the heap, frames and source."""
