"""What a report is made of, and the formats in which it is written. Nothing here knows a job or a check."""
