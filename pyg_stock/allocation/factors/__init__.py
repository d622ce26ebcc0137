"""From a market and any exposures to a factor covariance and specific variances for each day."""
