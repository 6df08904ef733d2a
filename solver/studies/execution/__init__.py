"""Execution of the remaining runs of a study, on one process or many, and the merge of their results."""
