"""The best estimate μ(x, d) and the propensity P(d | x): fitted here, or the user's own."""
