"""The scoring service behind `steelyard serve`."""
