"""`make soak`: steady traffic with faults and rude clients, and then a count of what is left."""
