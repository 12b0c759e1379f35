"""Statistics on arrays of sums. Nothing here knows about data frames."""
