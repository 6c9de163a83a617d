"""The law of each cell of a mixed table given its row's others, and the ways of being wrong."""
