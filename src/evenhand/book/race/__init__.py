"""Infers race from names and places, by BISG and BIFSG on the counts of the Census."""
