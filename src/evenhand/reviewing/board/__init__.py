"""The paper for a board: the gap under each stance, the options, and the two pages that tell them."""
