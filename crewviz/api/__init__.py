"""The public functions and the objects that they return. Each is a thin wrapper round the layers below."""
