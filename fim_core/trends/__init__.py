"""What is rising and falling."""
