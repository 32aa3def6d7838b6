"""The parts that Numba kernels are built from: compilation, SIMD vectors, products and exp."""
