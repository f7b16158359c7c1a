"""The functions of `NAME.h`, which put a face for C programs on the variants of a model."""
