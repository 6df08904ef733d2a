"""Parameter classes and their validation, and parameter values that are files, tables or functions."""
