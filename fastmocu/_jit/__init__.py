"""What kernels are made of: compile policy, vectors, register tiles and special functions."""
