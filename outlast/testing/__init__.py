"""Tests agents against a scripted model, on the real workflow. docs/testing.md is the guide."""

from outlast.testing.environments import Environment, environment
from outlast.testing.model import Fail, ModelRequest, ScriptedCall

Call = ScriptedCall

__all__ = ["Call", "Environment", "Fail", "ModelRequest", "environment"]
