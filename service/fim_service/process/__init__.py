"""One `fim serve` process, put together from the worker and the HTTP API."""
