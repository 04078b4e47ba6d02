# A broker and its Redis. The broker can start no local sandbox until compose.sandboxes.yaml is added.
services:
  broker:
    image: ${SHOAL_IMAGE:-shoal}
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: broker
    environment:
      SHOAL_API_KEY: ${SHOAL_API_KEY:?choose an API key}
      SHOAL_REDIS: redis://:${REDIS_PASSWORD}@redis
    ports:
      - ${SHOAL_PORT:-127.0.0.1:7462}:7462
    volumes:
      - data:/var/lib/shoal
    depends_on:
      redis:
        condition: service_healthy
    restart: unless-stopped

  redis:
    image: ${REDIS_IMAGE:-docker.io/library/redis:7}
    command: redis-server --appendonly yes --appendfsync always --save "" --maxmemory-policy noeviction
      --requirepass ${REDIS_PASSWORD:?choose a password of letters and digits for Redis}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 150
    restart: unless-stopped

volumes:
  data:
  redis:
