"""Model-written programs with helpers and classes. Each has a `CALL`: a function, its arguments."""
