"""Trends and comparisons: the sets whose support differs by more than chance explains."""
