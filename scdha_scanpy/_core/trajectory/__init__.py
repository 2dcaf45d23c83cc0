"""Pseudotime, lineages and their genes."""
