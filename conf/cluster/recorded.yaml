kind: recorded
