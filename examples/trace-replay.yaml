# A trace in Mooncake's format, replayed on its own clock at twice its speed. Timestamps
# are milliseconds, and equal hash_ids become equal blocks of text.
#
#   tokenmeter bench --config examples/trace-replay.yaml
bench:
  url: http://127.0.0.1:8080
  dataset: data/trace.jsonl
  time-unit: ms
  block-tokens: 128
  speed: 2
