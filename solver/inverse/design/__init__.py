"""Design of the loads that grow layers with a target modulus or density."""
