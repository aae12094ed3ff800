"""How each transform is written into the IR when the frontend meets a call of it."""
