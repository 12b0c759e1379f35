"""What every job returns, how it is judged, and the one place where small cells are withheld."""
