"""Bridge-based ranking: `troth.rank` with its methods and report, `troth.simulate` and `troth.stress`."""
