"""Label transfer: open both sides, match their genes, then label the query or project it."""
