"""What we store in an AnnData: the registry of tools, field names, provenance and the model."""
