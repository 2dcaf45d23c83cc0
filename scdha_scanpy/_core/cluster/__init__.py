"""The cluster tree, its cuts and their confidence."""
