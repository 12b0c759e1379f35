"""The whole audit: checks under a profile, the search for alternatives, and what has changed."""
