"""One module for each command, with a function `run_command`. `solver.cli` defines their options."""
