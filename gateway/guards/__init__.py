"""The operator's guards, which change or refuse the texts that pass through the gateway."""
