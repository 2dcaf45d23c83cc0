"""The variational ensemble, its input and batch alignment."""
