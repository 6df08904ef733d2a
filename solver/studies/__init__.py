"""From a study file to a result file: schema, sweeps, run identity and the run loop."""
