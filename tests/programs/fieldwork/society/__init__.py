"""Economics and the social sciences."""
