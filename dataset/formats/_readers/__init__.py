"""A module for each format, from one file to Pieces. What they share is in `values`."""
