"""Distances between rows: all of them, or only the smallest."""
