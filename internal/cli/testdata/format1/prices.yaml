models:
  small:
    price: {input: 0.20, cached_input: 0.02, output: 0.60}
  large:
    price: {input: 3, output: 15}
