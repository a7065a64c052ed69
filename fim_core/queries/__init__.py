"""The one way from a query to its rows: slice, table of sets, filters, page."""
