"""Plain Python that is transformed like any other code."""
