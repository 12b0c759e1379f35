"""Simulations with known truth, and timings beside other tools. See docs/validation.md and docs/performance.md."""
