"""A module for each form, from one file to Pieces. What they share is in `values`."""
