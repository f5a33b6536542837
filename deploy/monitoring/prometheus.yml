# Scrapes these two commands. Keep this Prometheus private, because it stores exact counts.
#   hushtally collect CONFIG --to FOLDER --operator-port 9464
#   hushtally serve CONFIG
# `hushtally up CONFIG --operator-port 9464` runs both, as do the files in deploy/one-machine.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

# To be notified, name your Alertmanager:
# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: ["127.0.0.1:9093"]

# The alerts and the dashboard expect job names that start with "hushtally".
scrape_configs:
  - job_name: hushtally-collect
    static_configs:
      - targets: ["127.0.0.1:9464"]
  - job_name: hushtally-serve
    scrape_timeout: 30s # the first scrape after a release may decode it
    # The file holds the password of `serve_password`, or is empty. The user name is ignored.
    basic_auth:
      username: prometheus
      password_file: page-password
    static_configs:
      - targets: ["127.0.0.1:8081"]
