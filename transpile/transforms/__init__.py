"""The transforms, each from IR to IR."""
