"""Algebra on d×d matrices that stays accurate however unequal the columns' scales are."""
