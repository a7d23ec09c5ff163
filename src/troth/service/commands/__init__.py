"""The writes to the database. Each is idempotent, and changes one forum in one transaction."""
