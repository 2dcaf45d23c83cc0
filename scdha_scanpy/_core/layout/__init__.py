"""The 2-D map."""
