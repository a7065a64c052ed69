"""Going on from the records that earlier releases stored."""
