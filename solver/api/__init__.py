"""The functions and classes that `solver` exports: studies, direct calls, networks and results."""
