"""Registration networks, their preprocessing and their files."""
