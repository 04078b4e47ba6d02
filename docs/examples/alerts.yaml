# Prometheus rules for brokers that are scraped as the job "shoal".
groups:
  - name: shoal
    rules:
      - alert: ShoalCannotStore
        expr: up{job="shoal"} == 0 or shoal_store_up == 0 or shoal_store_full == 1
        for: 1m
      - alert: ShoalSessionDamaged
        expr: shoal_sessions{state="damaged"} > 0
      - alert: ShoalDeadLetters
        expr: increase(shoal_messages_parked_total[15m]) > 0
      - alert: ShoalAgentsLost
        expr: increase(shoal_sandboxes_ended_total{reason=~"lost|out_of_memory"}[15m]) > 0
      - alert: ShoalNearItsLimits
        expr: >
          sum without (state) (shoal_sessions) / shoal_sessions_limit > 0.9
          or shoal_connections / process_max_fds > 0.9
        for: 10m
