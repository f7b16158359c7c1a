"""Passes from `ge` to `ge`."""
