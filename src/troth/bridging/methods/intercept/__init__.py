"""The `intercept` method: the matrix factorisation of Community Notes (Wojcik et al., 2022).

    rating = global intercept + voter intercept + item intercept + voter factors . item factors

A rating is (vote + 1) / 2, from 0 to 1. An item's score is its intercept. The loss is the mean squared error
plus penalties on the mean square of each kind of parameter, and is minimised by alternating least squares.
"""
