"""Going on from the records that release 0.1.0 stored."""
