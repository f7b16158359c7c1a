"""Writing `ge` IR as MindIR, in the primitives that MindSpore has CPU kernels for."""
