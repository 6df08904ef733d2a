"""Network geometry and its generators."""
