"""JSON messages to baskets."""
