"""What a chain changes in its directory."""
