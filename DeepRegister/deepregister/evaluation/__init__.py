"""Evidence of how good a transform is. Nothing here steers a registration."""
