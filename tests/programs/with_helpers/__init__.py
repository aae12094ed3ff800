"""Programs with helpers and methods. Each module has a `CALL`: a function and its arguments."""
