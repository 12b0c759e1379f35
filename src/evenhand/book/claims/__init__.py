"""Claims from a file of their own, the cap on large losses, and the account of what became of every claim."""
