"""What a cell and a column mean, whether they come from a file, a frame or a request."""
