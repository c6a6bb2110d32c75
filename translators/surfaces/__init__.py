"""The APIs that clients call. Each reads a request into an `Ask` and renders events as a `Reply`."""
