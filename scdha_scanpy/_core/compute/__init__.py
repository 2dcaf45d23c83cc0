"""Threads, memory, blocks of rows, PCA and the training loop."""
