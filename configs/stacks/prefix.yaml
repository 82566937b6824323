description: Software that is already installed on the hosts.
params:
  path: {required: true, help: "The folder that holds its bin and lib"}
prefix: "{{ path }}"
