"""Fairer prices and decisions: the methods, their comparison, and their reports."""
