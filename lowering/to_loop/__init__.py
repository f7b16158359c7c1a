"""`convert-ge-to-loop`: `fusion` plans the nests, and `conversion` writes them out."""
