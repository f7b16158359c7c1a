"""The AIR exporter. `graphs` turns IR into the records of a GE graph, and `writing` saves them."""
