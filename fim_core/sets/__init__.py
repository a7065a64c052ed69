"""Tables of sets as columns, and the indexes and order that every result builds on."""
