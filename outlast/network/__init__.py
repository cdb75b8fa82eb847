"""Reaches other hosts through a company's network: its proxies and its certificates."""
