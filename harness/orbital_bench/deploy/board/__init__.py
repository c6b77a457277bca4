"""What also runs on the board: Python 3.10 and numpy, without torch or pydantic. Bundles ship these files."""
