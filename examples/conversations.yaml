# Eight people who each read an answer and then ask again. Every turn carries the model's
# real answers forward, so later turns show what the prefix cache is worth.
#
#   tokenmeter bench --config examples/conversations.yaml
bench:
  url: http://127.0.0.1:8080
  concurrency: 8
  duration: 1m
  turns: 3-5
  think-time: 2s
  input-tokens: 48-96
  output-tokens: 64
