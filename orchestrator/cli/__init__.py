"""The command line: a module for each command, with `add_arguments`, and `main` that gives its exit status."""
