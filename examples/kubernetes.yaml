# One idle pod on each GPU node, for fleetctl to deploy its agent into. See docs/schedulers.md.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: fleet
spec:
  selector:
    matchLabels: {app: fleet}
  template:
    metadata:
      labels: {app: fleet}
    spec:
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      # Benchmarks then measure the node's own network.
      hostNetwork: true
      # The pod's first process then collects orphans.
      shareProcessNamespace: true
      containers:
        - name: fleet
          # Any image with glibc, a shell and your stack.
          image: nvidia/cuda:12.9.1-devel-ubuntu24.04
          command: [sleep, infinity]
          resources:
            # For AMD: amd.com/gpu. Add your RDMA device plugin's resource.
            limits: {nvidia.com/gpu: 8}
          securityContext:
            capabilities: {add: [IPC_LOCK]}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: shm, emptyDir: {medium: Memory}}
