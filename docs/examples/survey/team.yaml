# Surveys this repository's C sources. Run `make build/demo/functions` first.
# Every agent is in a sandbox of its own with no network, and sees the repository read-only.
mounts: ["../../..:/src:ro"]
cwd: /src
timeout: 2m

context:
  folders: [common, session, providers, agent-client, broker]

agents:
  lead:
    command: [python3, -B, docs/examples/survey/lead.py]
  functions:  # C, linking libshoal
    command: [build/demo/functions]
  lines:  # a shell script, using shoal-agent
    command: [sh, docs/examples/survey/lines.sh]
  includes:  # Python, using plain HTTP
    command: [python3, -B, docs/examples/survey/includes.py]
