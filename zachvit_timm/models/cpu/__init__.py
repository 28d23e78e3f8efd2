"""Tuned kernels for x86 processors. `models.ops` knows where they apply, and `loading` when they are worth it."""
