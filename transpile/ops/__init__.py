"""Operations, one file for each family. All that is known of an op stands in one place."""
