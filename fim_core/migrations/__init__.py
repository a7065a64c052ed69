"""Opening what earlier releases stored. It works on plain fields, so the types can call it.

Release 0.1.0 kept names as they were spelled, so one item may be stored under several names that
are the same in Unicode's NFC. Most of this package merges them.
"""
