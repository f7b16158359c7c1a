"""Importers: from the graphs of other frameworks and formats to `ge` IR."""
