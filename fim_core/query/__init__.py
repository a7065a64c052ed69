"""Queries: each is declared once, and is answered from any dataset."""
