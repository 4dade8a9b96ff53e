"""Files that are written whole or not at all, the archive format with its migrations, and scratch space."""
