"""Convert text cells to numbers, timestamps, lists and forecasts, in the formats that real files use."""
