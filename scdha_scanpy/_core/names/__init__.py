"""Naming groups of cells from marker genes."""

from pathlib import Path

CELL_TYPES = Path(__file__).with_name("cell_types.csv")
