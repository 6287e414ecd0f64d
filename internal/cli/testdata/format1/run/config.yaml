# To repeat this run: tokenmeter bench --config config.yaml
bench:
  url: http://127.0.0.1:37159
  arrival: poisson
  extra:
    - temperature=0
  grace: 30s
  input-tokens: 64±8
  metrics-interval: 500ms
  model: sim
  output-tokens: 10
  protocol: openai-chat
  rate: 10,20
  requests: 16
  salt: fixture
  seed: 1
  slo: ttft<100ms
  slo-share: 0.99
  timeout: 10m0s
  warmup: 2
