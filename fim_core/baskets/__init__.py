"""Baskets as columns, and the dictionaries, sources and files that hold them."""
