"""What a column and its cells mean, whether they come from a file, a frame or a request."""
