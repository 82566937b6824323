all:
  vars: &v {ansible_user: u, ansible_port: 23, ansible_connection: local}
  hosts: {a: }
  children:
    gpu:
      hosts:
        n[1:3]: {<<: *v, ansible_host: "{{ inventory_hostname }}.x"}
