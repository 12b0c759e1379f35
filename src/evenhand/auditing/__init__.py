"""Checks, the profiles that judge them, and the report of what they found."""
