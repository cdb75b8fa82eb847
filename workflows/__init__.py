"""Deterministic code only. A change to the commands that it issues needs `workflow.patched`, or the
recorded histories in tests/histories stop replaying, as open runs would."""
