"""From scores and exposures to target weights. Needs no torch."""
