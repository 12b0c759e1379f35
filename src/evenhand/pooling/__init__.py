"""Who subsidises whom, how a market responds to that, and what a forecast can guarantee."""
