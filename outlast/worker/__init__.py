"""Puts a worker together, and runs it."""
