"""Sums, findings and words that the checks are built from."""
