"""The Thinc model: architectures, the forward pass and the shim."""
