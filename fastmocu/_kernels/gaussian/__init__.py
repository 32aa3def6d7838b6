"""Kernels for Gaussian latent functions. docs/method.md derives what they work out."""
