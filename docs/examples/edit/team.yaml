# Three agents improve a repository's manual at the same time. All of them edit README.md, and the edits merge by line.
# Each is in a sandbox of its own with no network. run.sh puts a repository beside this file.
workspace: ./repository
mounts: [".:/team:ro"]
timeout: 2m

agents:
  contents:
    command: [python3, -B, /team/editor.py]
  sizes:
    command: [python3, -B, /team/editor.py]
  methods:
    command: [python3, -B, /team/editor.py]
