"""The stages open, sniff and parse, for each kind of file."""
