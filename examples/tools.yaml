# Your own requests, with their tool definitions and tool results sent as they are.
# The server must have tool calling turned on.
#
#   tokenmeter bench --config examples/tools.yaml
bench:
  url: http://127.0.0.1:8080
  protocol: openai-chat
  dataset: data/tools.jsonl
  shuffle: true
  concurrency: 2
  output-tokens: 64
  no-force-length: true
  extra:
    tool_choice: auto
  # For a server that wants a key:
  # api-key: ${STAGING_API_KEY}
