"""Outlast beside pydantic-ai and a bare workflow. docs/performance.md has the method and the figures."""
