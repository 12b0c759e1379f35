"""Presents results. Nothing here computes a statistic: every figure comes from a finding."""

from evenhand.report.summarising import summary
from evenhand.report.writing import write_report

__all__ = ["summary", "write_report"]
