"""Writers of `ge` modules in other frameworks' formats."""
