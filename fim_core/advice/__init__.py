"""Recommendations in the user's terms: names, levels, reasons, and how good they are."""
