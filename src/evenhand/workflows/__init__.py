"""Whole jobs, from a book to a `Result`."""
