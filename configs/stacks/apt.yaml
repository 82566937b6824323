description: Debian or Ubuntu packages, from the system's repositories and one more. Changes the system.
params:
  packages: {list: true, default: [], help: "Their names"}
  optional: {list: true, default: [], help: "More, which are passed over with a warning where no repository has them"}
  recommends: {type: boolean, default: true, help: "Also install what they recommend"}
  repository: {help: "The URL of a repository to add"}
  suite: {help: "Its suite; by default the system's code name"}
  key: {help: "The URL or path of the key that signs it"}
  key_sha256: {help: "The key's checksum"}
  prefer: {help: "An Origin whose packages win over the system's, even where they are older"}
sources:
  .key: {url: "{{ key if repository else none }}", sha256: "{{ key_sha256 }}", unpack: false}
build_env:
  DEBIAN_FRONTEND: noninteractive
steps:
  # A place for recipes that use this one.
  - {name: prepare, when: false, run: "true"}
  # Files are named for the repository, so several stand side by side and none is listed twice.
  - name: repository
    when: repository
    system: true
    network: true
    run: |
      url={{ repository }}
      suite={% if suite %}{{ suite }}{% else %}$(. /etc/os-release && echo "$VERSION_CODENAME"){% endif %}
      name=fleet-$(echo "$url $suite" | cksum | cut -d ' ' -f 1)
      case $url in https:*) test -e /etc/ssl/certs/ca-certificates.crt || { apt-get update; apt-get install -y ca-certificates; } ;; esac
      options=arch=$(dpkg --print-architecture)
      {%- if key %}
      if grep -q 'BEGIN PGP' .key/*; then key=/etc/apt/keyrings/$name.asc; else key=/etc/apt/keyrings/$name.gpg; fi
      install -D -m 644 .key/* "$key"
      options="$options signed-by=$key"
      {%- endif %}
      echo "deb [$options] $url $suite main" >"/etc/apt/sources.list.d/$name.list"
      {%- if prefer %}
      printf 'Package: *\nPin: release o=%s\nPin-Priority: 600\n' {{ prefer }} >"/etc/apt/preferences.d/$name"
      {%- endif %}
  - name: packages
    when: packages or optional
    system: true
    network: true
    run: |
      apt-get update
      set -- {{ packages }}
      {%- if optional %}
      for package in {{ optional }}; do
        if apt-cache show "$package" >/dev/null 2>&1; then set -- "$@" "$package"; else echo "warning: there is no package $package"; fi
      done
      {%- endif %}
      apt-get install -y{% if not recommends %} --no-install-recommends{% endif %} "$@"
      apt-get clean
