"""The normal quantile that the intervals of every job share."""

Z_95 = 1.959964  # standard errors in half of a 95% normal interval
