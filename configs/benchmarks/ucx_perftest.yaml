description: UCX's own latency and bandwidth tests. Choose transports with UCX_TLS and UCX_NET_DEVICES in `env`.
params:
  test:
    default: tag_bw
    choices: [tag_lat, tag_bw, tag_sync_lat, tag_sync_bw, ucp_put_lat, ucp_put_bw, ucp_get,
              stream_lat, stream_bw, ucp_am_lat, ucp_am_bw]
    help: The UCP test
  sizes:
    type: size
    list: true
    default: "{{ [8] if test is endingwith('_lat') else ['1MiB'] }}"
    help: Message sizes, one launch each; by default 8 bytes for latency and 1MiB for bandwidth
  volume:
    type: size
    default: "{{ '8MiB' if test is endingwith('_lat') else '48MiB' }}"
    help: >-
      How much one launch sends, which sets its iterations. The default (48MiB, and 8MiB for latency)
      takes 2 s at 200 Mbit/s; raise it to some GiB on a fast fabric
  iterations: {type: count, help: "A fixed count, instead of one that follows from `volume`"}
  memory: {default: host, choices: [host, cuda, cuda-managed, rocm, rocm-managed], help: "Where the buffers are"}
  wait: {default: poll, choices: [poll, sleep], help: "Use sleep where the two ends share cores with others"}
  allow_fallback: {type: boolean, default: false, help: "Pass although a transport or device that was asked for is missing"}
  args: {list: true, default: [], help: "More arguments for the client"}

from_stack: ucx_perftest
each: {size: "{{ sizes }}"}
server: ucx_perftest -p {{ port }}{% if ":" in peer %} -6{% endif %}
# A message costs at least a packet's time, and a round trip far more. Without -w, the warm-up alone
# is 10,000 messages.
run: >-
  {% set least = 2048 if test is endingwith("_lat") else 16384 if test == "ucp_get" else 512 -%}
  {% set count = iterations or [volume // ([size, least] | max), 4] | max -%}
  ucx_perftest {{ peer }} -p {{ port }}{% if ":" in peer %} -6{% endif %} -t {{ test }} -s {{ size }}
  -n {{ count }} -w {{ [count // 10, 1] | max }} -m {{ memory }} -E {{ wait }} {{ args }}
timeout: 5m

signature: '# iterations|Waiting for connection|API: +(protocol|transport) layer'
parser: ucx_perftest
fail_on:
  - 'UCX +ERROR'
  # UCX only warns of these, and then measures some other path.
  - '{% if not allow_fallback %}UCX +WARN +(transport|network device)s? .* (is|are) not available{% endif %}'
metrics:
  - {name: latency, better: lower, size_bytes: "{{ size }}", when: test is endingwith("_lat")}
  - {name: bandwidth, better: higher, size_bytes: "{{ size }}", when: test is not endingwith("_lat")}
  # The same fact as the bandwidth, with more digits at small sizes.
  - {name: message_rate, better: higher, size_bytes: "{{ size }}", when: test is not endingwith("_lat") and size < 4096}
  # For imports.
  - {name: latency_mean, better: none, when: false}
  - {name: overhead, better: none, when: false}
