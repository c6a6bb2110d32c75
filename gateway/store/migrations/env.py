"""Alembic's entry point. `gateway.store.engine` supplies the connection, inside a locked transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
