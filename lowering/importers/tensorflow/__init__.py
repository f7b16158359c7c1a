"""TensorFlow's frozen graphs.

`reading` parses a GraphDef into `operations`. `functions`, `frames` and `branches` each turn one form
of control flow into nested blocks, and `graphs` makes a neutral graph of the result.
"""
