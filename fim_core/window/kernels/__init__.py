"""The compiled inside of the counter."""
