"""Drives the product as a user would, on a real cluster. See docs/conformance.md."""

import pytest

pytest.register_assert_rewrite("tests.conformance.deployment")
