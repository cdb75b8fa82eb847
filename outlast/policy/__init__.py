"""Every decision, as a pure function. Workflows and activities carry them out."""
