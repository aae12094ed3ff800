"""Libraries' functions as programs that the frontend reads, in a tree like theirs."""
