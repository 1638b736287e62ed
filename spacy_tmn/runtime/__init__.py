"""What a trained model needs to predict. NumPy only, so an exported wheel can carry it."""
