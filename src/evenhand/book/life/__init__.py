"""Life cover: mortality tables, expected deaths and sums insured."""
