"""Work on pixels: opening picture files, warping batches, and drawing with matplotlib."""
