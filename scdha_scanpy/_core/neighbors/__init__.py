"""Nearest-neighbour search, graphs, landmarks and votes."""
