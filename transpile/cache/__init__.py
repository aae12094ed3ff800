"""Guards, dispatch, and the generated files on disk."""
