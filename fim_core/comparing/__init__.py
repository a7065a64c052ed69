"""Trends and changes, worked out from the baskets themselves."""
