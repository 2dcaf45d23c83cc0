"""A module for each section of the page. A section with no blocks is left out."""
