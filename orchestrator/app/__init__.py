"""Each command's steps, shared by the command line and the Python API."""
