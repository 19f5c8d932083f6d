"""The converters from ATen's ops. Importing them fills the table."""

from phi_kernels.torch._converters import elementwise, layers, norms, shapes

__all__ = ["elementwise", "layers", "norms", "shapes"]
