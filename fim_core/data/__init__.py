"""Baskets as columns, and the dictionaries, frames and files that hold them."""
