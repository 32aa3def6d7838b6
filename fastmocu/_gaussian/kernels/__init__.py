"""Kernels for Gaussian latent functions. docs/method.md derives them."""
