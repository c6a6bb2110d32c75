"""What operators can do, for both the admin API and the command line.

Each operation is a query: it takes a connection, so that all it does is one transaction.
"""
