"""A short policy for each public call."""
