"""What one process knows of its stream, in parts with one job each."""
