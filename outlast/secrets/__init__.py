"""Reads keys, and keeps them out of everything that is stored, logged or shown."""
