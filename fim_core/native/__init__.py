"""What compiled kernels are built from: array types, processor instructions and threads."""
