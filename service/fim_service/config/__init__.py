"""The settings, and how to reach the systems that they name."""
