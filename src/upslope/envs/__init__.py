"""Finding a Gymnasium environment and describing its spaces."""
