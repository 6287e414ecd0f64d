models:
  sim:
    price: {input: 0.20, output: 0.60}
