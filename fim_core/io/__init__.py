"""Files and messages to baskets, in stages that `reader` joins up.

open -> sniff -> infer -> parse -> clean -> group -> sort

`formats` opens, sniffs and parses. Messages become a table of lines, and join at `clean`.
"""
