"""Slices: groups of objects, such as systems or questions, that are corrected and reported separately."""
