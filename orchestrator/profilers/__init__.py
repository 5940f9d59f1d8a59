"""Counter collection through CUPTI and ncu."""
