# No annotation quotes an exact count, since notifications often reach more people than the operator.
groups:
  - name: hushtally-results
    rules:
      # An hourly schedule may release a window up to an hour after it closes.
      - alert: HushtallyReleaseStalled
        expr: hushtally_release_overdue_seconds > 2 * 3600
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "A window of {{ $labels.metric }} closed over two hours ago and is not released."
          action: >-
            Check that `run` or `stream` is running, and read its log. If it waits for
            complete_through, check the collector: after an outage, it holds releases back for
            `lateness` so that devices can send again. After a jump of the clock, releases wait for
            `hushtally resume`.

      - alert: HushtallyBudgetRunningOut
        expr: hushtally_budget_runs_out_timestamp_seconds - time() < 14 * 86400
        labels:
          severity: warning
        annotations:
          summary: "The budget {{ $labels.budget }} runs out within 14 days, or has run out."
          action: >-
            Run `hushtally budget CONFIG` for the date. Lower `release_epsilon` or end a metric. If
            your privacy promise allows a larger budget, raise it and run `hushtally budget CONFIG --apply`.

      - alert: HushtallyWindowWithheld
        expr: hushtally_latest_window_withheld == 1
        labels:
          severity: critical
        annotations:
          summary: "The budget could not pay for the latest window of {{ $labels.metric }}."
          action: >-
            Run `hushtally budget CONFIG` to see what is left. Lower `release_epsilon`, or wait
            until the budget renews.

      # Once any metric has a watch, only "worse" fires, since a rollout also moves shares.
      # It ends after a day, so that a metric that has stopped cannot keep an old change firing.
      - alert: HushtallyChange
        expr: |
          hushtally_change == 1
          unless (hushtally_change{kind!="worse"} and on (job, instance) hushtally_watches > 0)
          unless on (job, instance, metric) (
            hushtally_window_end_timestamp_seconds
            == last_over_time(hushtally_window_end_timestamp_seconds[1d] offset 1d)
          )
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.metric }}{{ with $labels.segment }} in segment {{ printf "%q" . }}{{ end }}:
            {{ with $labels.value }}{{ printf "%q" . }}{{ else }}the mean or a watched quantile{{ end }}
            {{ if match "new|worse" $labels.kind }}is {{ end }}{{ $labels.kind }}
            in the latest window.
          action: >-
            Run `hushtally changes CONFIG` for the estimates before and after, or open the page of
            `serve`. Then look for what was shipped or what happened in that window.

  - name: hushtally-collector
    rules:
      # A busy collector seals every ten minutes at the latest, and complete_through then catches up.
      - alert: HushtallyCollectorStalled
        expr: |
          hushtally_collect_complete_through_lag_seconds > 900
          unless hushtally_collect_retry_wait_seconds > 0
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "complete_through of {{ $labels.instance }} has stopped, so no window can be released."
          action: >-
            Read the collector's log. Check that its disk has room, that it can write the
            complete_through file, and that the machine's clock is right.

      - alert: HushtallyClockJumped
        expr: hushtally_collect_clock_held == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The clock of {{ $labels.instance }} has jumped, so releases are held."
          action: >-
            Check the machine's clock, and correct it if it is wrong. If it is right, run
            `hushtally resume CONFIG --today DATE`. Reports are still collected.

      - alert: HushtallyCollectorFailing
        expr: |
          hushtally_collect_healthy == 0
          or
          sum without (status) (rate(hushtally_collect_requests_total{status=~"5.."}[5m]))
          > 0.05 * sum without (status) (rate(hushtally_collect_requests_total[5m]))
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "The collector {{ $labels.instance }} cannot store batches, or fails over 5% of requests."
          action: >-
            Read its log and its /health page. Repair the disk or Kafka, or add a collector if it
            is too busy. Devices send the same batches again.

      - record: job_metric:hushtally_collect_rejected:increase1h
        expr: sum by (job, metric) (increase(hushtally_collect_reports_rejected_total[1h]))
      - record: job_metric:hushtally_collect_accepted:increase1h
        expr: sum by (job, metric) (increase(hushtally_collect_reports_accepted_total[1h]))
      # Reports of unknown metrics have no metric of their own, so they are compared with all reports.
      - record: job_metric:hushtally_collect_rejected:share1h
        expr: |
          job_metric:hushtally_collect_rejected:increase1h
          / (job_metric:hushtally_collect_rejected:increase1h + job_metric:hushtally_collect_accepted:increase1h)
          or
          job_metric:hushtally_collect_rejected:increase1h{metric=""}
          / (
            sum by (job) (job_metric:hushtally_collect_rejected:increase1h)
            + sum by (job) (job_metric:hushtally_collect_accepted:increase1h)
          )

      - alert: HushtallyRejectionsRising
        expr: |
          job_metric:hushtally_collect_rejected:share1h >= 0.05
          and job_metric:hushtally_collect_rejected:increase1h >= 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            In the last hour, 5% or more of
            {{ with $labels.metric }}the reports of {{ . }} were rejected{{ else }}all reports named an unknown metric{{ end }}.
          action: >-
            Find the reason in hushtally_collect_reports_rejected_total. The usual cause is an app
            that does not match the configuration. Correct the configuration before the window is
            released, then bring the reports back with `hushtally replay`, or with a revision if you use Kafka.
            What the limits on one sender set aside needs `replay --excess`, and may be forged.

  - name: hushtally-targets
    rules:
      - alert: HushtallyTargetDown
        expr: up{job=~"hushtally.*"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Prometheus cannot read {{ $labels.job }} at {{ $labels.instance }}, so its other alerts cannot fire."
          action: >-
            Start the command again, and read its log. A collector needs --operator-port, and
            `serve` needs to reach the ledger.
