"""What the worker and the HTTP API of one process share, in parts with one job each."""
