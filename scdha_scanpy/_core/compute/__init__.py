"""Threads, memory, blocks of rows, sampling, PCA and the training loop."""
