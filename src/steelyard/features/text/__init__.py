"""From free text to numbers."""
