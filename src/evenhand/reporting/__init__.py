"""Presents results. Nothing here computes a statistic: every figure comes from a finding."""

from evenhand.reporting.summarising import summary
from evenhand.reporting.writing import write_report

__all__ = ["summary", "write_report"]
