"""The HTML reports of a ranking and of a stress test."""
