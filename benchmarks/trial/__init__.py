"""A trial of the audit's verdicts on random books whose truth is known. Only `running` imports Evenhand."""
