"""The reader of GE's ModelDef: `.air` files, `ge_proto` dumps, and the graph inside an `.om`.

AIR's operators are GE's own, so there is no table of rules. `reading` gives the records that the
builder gives, and `importers.ge` checks and emits both.
"""
