"""The Thinc layer: architectures, the shim, vocabulary and embeddings."""
