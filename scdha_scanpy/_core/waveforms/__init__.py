"""PCA against a shallow autoencoder, by kNN accuracy."""
