"""From a user's file or frame to a validated `Portfolio`."""
