"""Import the exports of other tools, which are detected from their columns and need no options."""
