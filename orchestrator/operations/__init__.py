"""One module for each kind of workload, which turns a point into something to measure."""
