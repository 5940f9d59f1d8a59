command: [./app, "{size}"]
parameters: {size: 1}
bytes_moved: 1000 * size
