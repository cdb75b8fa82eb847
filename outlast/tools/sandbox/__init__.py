"""Confines an agent's commands, with bubblewrap. docs/sandbox.md says what that promises."""
