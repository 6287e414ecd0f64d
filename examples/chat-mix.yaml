# Short chats and long documents, arriving at random, judged against objectives.
# The summary has a row for each class, and the exit code is 3 if the objectives are missed.
#
#   tokenmeter bench --config examples/chat-mix.yaml
bench:
  url: http://127.0.0.1:8080
  rate: 4
  duration: 30s
  slo: [ttft<2s, tpot<100ms]
  slo-share: 0.95
  classes:
    - name: chat
      weight: 70
      input-tokens: 64-256
      output-tokens: 96+-32
    - name: documents
      weight: 30
      input-tokens: 1000-2000
      output-tokens: 48
  extra:
    temperature: 0.7
