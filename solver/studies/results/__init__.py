"""Views of a job's output: xarray datasets, summaries and the job status."""
