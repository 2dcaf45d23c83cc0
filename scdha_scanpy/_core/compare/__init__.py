"""What differs between conditions, with samples as the replicates."""
