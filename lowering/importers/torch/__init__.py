"""PyTorch's graphs of ATen operators. Only the last three rows import PyTorch.

| Module | Its job |
|---|---|
| `table`, `operators` | The rules |
| `traced` | What PyTorch recorded of each value, and its expressions for symbolic sizes |
| `aliases` | Views and in-place operators, rewritten as functions of values |
| `archive`, `nodes`, `program` | A `.pt2` file: its ZIP archive, its graphs and its signature |
| `structure`, `assumptions` | The nesting of its inputs and outputs, and its limits on sizes |
| `fx`, `epilogue` | The reader of the graphs that `torch.compile` traces, and their last views |
| `decomposing` | PyTorch's decompositions of the operators that have no rule |
| `direct`, `recording` | From Dynamo's graph to ATen operators, where AOTAutograd is not needed |
"""
