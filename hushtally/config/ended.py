"""The answer to `GET /v1/ended`, by which the server tells devices to stop sending a metric."""

from hushtally.config.model import Config


def ended_fingerprints(config: Config, now: int) -> dict[str, list[int]]:
    """By metric, the generations that neither the present window nor any later one takes.

    It depends on the configuration and the time alone, so it says nothing of the reports.
    """
    ended = {}
    for name, metric in sorted(config.metrics.items()):
        windows = metric.windows
        present = max(windows.start, windows.containing(now))
        if present >= windows.end:
            over = list(metric.mechanisms)
        else:
            over = [each.mechanism for each in metric.earlier if present >= each.end]
        if over:
            ended[name] = sorted(each.fingerprint for each in over)
    return ended
