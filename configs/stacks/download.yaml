description: An archive of software that is built already. Other recipes use it.
params:
  url: {required: true, help: "Of the download, or a path on the controller"}
  sha256: {help: "Its checksum"}
source: {url: "{{ url }}", sha256: "{{ sha256 }}"}
steps:
  - name: install
    run: find . -mindepth 1 -maxdepth 1 -exec mv -t "$PREFIX" {} +
