"""The network, in PyTorch only."""
