"""The methods for structured answers: sets of tags, spans or boxes, which are called parts, and transcripts.

tags, spans, boxes    the method of each kind; `segments` cuts spans into candidates and joins them again
annotations           the parts that each source gave, and the objects that it saw
candidates            the places where a part may exist
detection             the probability that each candidate is real, and each source's error rates
overlaps              intersection over union, overlapping pairs and their clustering
fit                   the conversion of inferred parts to a `ClaimFit`
text                  the method for transcripts, which uses `transcripts`, `alignment` and `fusion`
edit_distance         Levenshtein distances and edit operations, near linear in the length
shrinkage             empirical Bayes estimates of rates from few trials
config, parameters    each model's settings, and its fitted parameters with their saved form
"""
