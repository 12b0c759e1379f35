"""Refits the user's own estimator, so that its decisions treat the groups alike without reading the attribute."""
