"""The linear systems of an implicit step: the Jacobian, and its Schur complement on the nodes."""
