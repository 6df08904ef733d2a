"""The active subdomain: the part of a large network that has to be integrated in time."""
