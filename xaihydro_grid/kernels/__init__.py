"""Array kernels: numpy and numba, arrays in and arrays out."""
