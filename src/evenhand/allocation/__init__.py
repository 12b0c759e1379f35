"""Shares out a scarce resource by a stated theory of justice (after Kuppler, Kern, Bach and Kreuter)."""
