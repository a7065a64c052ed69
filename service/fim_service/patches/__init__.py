"""Each use of another library's private parts. Check these first when one is upgraded.

A module says what it reaches into, and its measured gain or the fault that it cures.
"""
