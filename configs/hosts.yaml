# The hosts that fleetctl works on. List yours, then: fleetctl deploy --hosts hosts.yaml
# Your ~/.ssh/config and ssh-agent apply, so a host that `ssh NAME` reaches needs only its name.

defaults:                       # any host key
  # user: ops
  # port: 22
  # identity_file: ~/.ssh/id_ed25519
  # known_hosts_file: known_hosts
  # proxy_jump: bastion
  # ssh_config: ssh_config      # instead of ~/.ssh/config
  # sudo: true                  # lets deploy install a systemd service
  # dir: /scratch/fleet         # the agent's folder
  # ports: 20000-20100          # where benchmarks' servers may listen
  # nics: mlx5_[0-7]            # the fabric's NICs, if `fleetctl probe` guesses wrongly
  # env: {UCX_NET_DEVICES: "mlx5_0:1"}

hosts:
  # - mi300-[01-08]             # a name, or a Slurm-style host list
  # - name: h100-1
  #   address: 192.0.2.5        # where fleetctl connects
  #   peer_address: 198.51.100.5  # where other hosts connect
  #   labels: {rack: r1, switch: leaf3}
  - name: here                  # this machine; replace it with your hosts
    transport: local
