"""The run's I/O. Each activity gathers what a step needs, does it once, and reports what happened."""
