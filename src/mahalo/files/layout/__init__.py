"""Work out what a table's cells, rows and columns are, whatever its format."""
