"""MindIR files: the table of MindSpore's primitives, and the faces of the reader and the writer."""
