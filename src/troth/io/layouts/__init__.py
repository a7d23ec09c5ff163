"""Convert sheets in a long, wide or pairwise layout to an InputTable."""
