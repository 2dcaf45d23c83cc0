"""Telling cells from artefacts: empty droplets, damaged cells and doublets."""
