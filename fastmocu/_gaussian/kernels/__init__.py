"""Kernels for Gaussian latent functions. docs/gaussian-process.md derives them."""
