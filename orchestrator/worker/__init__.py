"""The process that holds a GPU: how it is started, spoken to and ended."""
