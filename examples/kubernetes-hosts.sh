#!/bin/sh
# Prints a hosts.yaml for the pods of kubernetes.yaml. Hosts are named after their nodes, so reports name nodes.
set -eu

cat <<'END'
defaults:
  transport: command
  command: [kubectl, exec, -i, "{{ address }}", --]
hosts:
END
kubectl get pods --selector app=fleet --no-headers \
    --output custom-columns=NODE:.spec.nodeName,POD:.metadata.name,IP:.status.podIP |
    while read -r node pod ip; do
        echo "  - {name: $node, address: $pod, peer_address: \"$ip\"}"
    done
