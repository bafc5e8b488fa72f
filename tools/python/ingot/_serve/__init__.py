"""Loading and calling compiled models. It imports only NumPy, and uses PyTorch if the application has."""
