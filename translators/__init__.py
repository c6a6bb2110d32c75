"""Pure translation between the APIs that clients call and the wires that providers speak."""
