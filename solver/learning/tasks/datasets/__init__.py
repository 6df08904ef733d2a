"""Users' tables of patterns and examples."""
