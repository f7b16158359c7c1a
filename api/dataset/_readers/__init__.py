"""Sources that read files, with one module for each format."""
