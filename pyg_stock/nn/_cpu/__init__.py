"""Numba kernels and their autograd functions. They run only on ``Route.CPU``."""
