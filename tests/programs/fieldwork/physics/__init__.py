"""Physics, astronomy and chemistry."""
