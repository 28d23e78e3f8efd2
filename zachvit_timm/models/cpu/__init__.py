"""Tuned float32 kernels for x86 processors. `models.ops` decides when they apply and imports them then."""
