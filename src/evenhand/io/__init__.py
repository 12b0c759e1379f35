"""The boundary for files and frames: readers, number formats, total rows and safe writing."""
