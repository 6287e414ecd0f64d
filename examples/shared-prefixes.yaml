# An assistant with four long system prompts, of which every request opens with one.
# The summary gives the cache hit rate that was planned beside the one that was seen.
#
#   tokenmeter bench --config examples/shared-prefixes.yaml
bench:
  url: http://127.0.0.1:8080
  concurrency: 4
  requests: 48
  input-tokens: 1024
  prefix-share: 0.75
  prefixes: 4
  output-tokens: 32
