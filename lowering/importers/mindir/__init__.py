"""MindSpore's MindIR. Its primitives are those of `ops.operations`, so `api/` holds their table."""
