description: TCP bandwidth with iperf3, as the receiver counted it.
params:
  duration: {type: duration, default: 5s, help: "How long to measure, in whole seconds"}
  omit: {type: integer, default: 1, help: "Seconds before that, which do not count"}
  streams: {type: count, default: 1, help: "Connections at once"}
  reverse: {type: boolean, default: false, help: "The peer sends"}
  args: {list: true, default: [], help: "More arguments for the client"}

server: iperf3 --server --one-off --port {{ port }}{% if peer == "127.0.0.1" %} --bind 127.0.0.1{% endif %}
run: >-
  iperf3 --client {{ peer }} --port {{ port }} --json --time {{ [duration | round | int, 1] | max }} --omit {{ omit }}
  --parallel {{ streams }}{% if reverse %} --reverse{% endif %} {{ args }}
timeout: "{{ duration + omit + 60 }}"

signature: '"version":\s*"iperf|"start":\s*\{\s*"connected"'
# With --json, some versions exit 0 after an error.
fail_on: '"error":'
metrics:
  - {name: bandwidth, unit: bit/s, better: higher, json: /end/sum_received/bits_per_second}
  - {name: retransmits, better: none, json: /end/sum_sent/retransmits, optional: true}
