# Lets the broker make sandboxes within its container. That takes user namespaces and a /proc with nothing masked, so it
# lifts three of the container's own guards. The broker has no capability, and each sandbox still has Shoal's filter.
services:
  broker:
    cap_drop: [ALL]
    security_opt:
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined # Podman calls this unmask=ALL.
