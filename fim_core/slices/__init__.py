"""The baskets that a query is about, each with its weight."""
