"""What to offer with a cart."""
