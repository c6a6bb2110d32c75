"""The response cache, which stands in for the model in a turn that needs only one step."""
