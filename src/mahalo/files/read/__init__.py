"""Open a file of any format as batches of rows."""
