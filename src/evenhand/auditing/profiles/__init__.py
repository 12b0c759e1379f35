"""Profiles: which metrics count, within which limits, and on whose authority."""
