"""These tests use the package that the build lays out, and the generator of programs."""

import sys

import harness

sys.path[:0] = [str(harness.BUILD / "python"), str(harness.ROOT / "tests" / "differential")]
