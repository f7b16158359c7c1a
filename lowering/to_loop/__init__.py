"""`convert-ge-to-loop`: `fusion` plans the loop nests, and `conversion` emits them."""
