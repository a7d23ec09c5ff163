"""The HTTP service of `troth serve`, which stores forums' votes in a database and serves their rankings."""
