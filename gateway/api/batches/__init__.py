"""Batches. `routes` stores one, and some process's `worker` leases it and starts its `run`.

A run copies the file's lines to the store (`intake`), has each answered as a turn here (`turns`) or in a
provider's own batch (`submission`, `jobs` and `replay`), and writes the files (`output`).
"""
