"""What one pass over the rows leaves: counts, means and second moments, which add."""
