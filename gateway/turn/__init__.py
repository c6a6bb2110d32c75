"""The one loop, its limits and its ending."""
