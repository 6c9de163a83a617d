"""The source of the compiled loops. Only a process that compiles one imports this, and numba."""
