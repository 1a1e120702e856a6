"""The test kit: random scenarios, a check of any planner on them, and shrinking."""

from copyplan._core import find_fault, generate, shrink

__all__ = ["find_fault", "generate", "shrink"]
