"""How models are fitted: estimates, warps, mixtures and their errors."""
