"""Text as people type it: names, times, periods, sizes, amounts and conditions."""
