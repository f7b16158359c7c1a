"""The importer of GE graphs.

`plan` checks the wiring of a `GraphDef` and sorts its nodes topologically. `emission` then infers
their types and emits `ge` IR.
"""
