"""Checks images and JSON that users, tools and models supply."""
