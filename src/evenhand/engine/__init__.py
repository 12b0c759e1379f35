"""Reduces rows to small additive tables, on whichever back end holds them."""
