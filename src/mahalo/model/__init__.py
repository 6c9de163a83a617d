"""Gaussians and mixtures, and what they say about each row."""
