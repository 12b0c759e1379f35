"""Presents results. Nothing here computes a statistic: every figure comes from a finding."""

from evenhand.report.writing import write_report

__all__ = ["write_report"]
