"""Reloading the config.

A `Coordinator` reads the files once, as a `Version`. It has each worker's `Reloader` build a snapshot of
that, and only when all have done so does any of them serve it. With one worker both are in the same process.
With several the coordinator is in the supervisor, and `channel` carries the same orders between processes.
"""
