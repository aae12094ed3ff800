"""From gast to formatted text, with the origin of each line."""
