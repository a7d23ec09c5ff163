"""`bridge`, the default ranking method. docs/bridge.md states the model, and `pipeline.py` runs its stages.

Terms used in this package:

    vote        a value from -1 (down) to 1 (up) that one voter gave one item
    class       a component of the mixture model of voters
    camp        a class that remains after merging and after the removal of adversaries, or a given group
    part        a set of voters and items that few voters connect with the rest of the forum
    membership  probabilities of shape (n_voters, n_camps); a row of zeros is a voter in no camp
    mean votes  the expected vote of each camp on each item, of shape (n_items, n_camps)
    camp weight a camp's coefficient in the score; the summary calls it `say`
    anchor      an item that is known to be good (1) or bad (-1)
    brigade     a set of accounts that cast coordinated votes on a few items

Camp numbers start at 1, and 0 means no camp. Camp number k is column k - 1 of an array.

Item and voter hashes depend on the votes and not on the ids. They replace random numbers and break ties, so
that neither renaming nor row order changes a result.
"""
