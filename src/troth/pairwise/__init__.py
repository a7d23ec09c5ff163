"""`leaderboard`: scores items from pairwise comparisons, and estimates the trust in each judge.

Terms used in this package:

    comparison  one judge's verdict on a left and a right item: the left won, the right won, or a tie
    pair        an ordered (left, right) combination of items
    gap         the left item's score minus the right item's, in log-odds
    group       a connected component of the graph of compared items
"""
