"""The public names, and how each transform is staged into the IR."""
