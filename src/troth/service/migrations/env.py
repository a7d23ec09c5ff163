"""The Alembic environment. It uses the connection that `Database.apply_migrations` provides."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="troth_version")
context.run_migrations()
