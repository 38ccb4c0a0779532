"""Models of seeded weights, which compute as trained ones do and need no download."""
