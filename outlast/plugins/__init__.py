"""Plugins as a worker sees them. Their authors import from `outlast.plugin`."""
