"""Programs that the tests transform."""
