"""A run's settings and system prompt, and how its replies are read."""
