"""Scores from a Gaussian posterior over latent functions, with no samples."""
