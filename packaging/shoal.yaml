# The settings of shoal.service: any option of `shoal serve --help`, without its dashes.
# Passwords and keys belong in /etc/shoal/environment, as SHOAL_REDIS=URL and the like, with mode 0600.

# listen: 127.0.0.1:7462
# durability: always
# log-format: json
