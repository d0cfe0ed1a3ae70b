"""What Prometheus reads. Every label's values come from a fixed set, never from a client."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from forethought.model import Usage


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("forethought_requests", "Chat requests, by outcome", ["status"], registry=registry)
        self.in_progress = Gauge("forethought_requests_in_progress", "Requests running or waiting", registry=registry)
        self._tokens = Counter("forethought_tokens", "Tokens newly spent", ["strategy", "kind"], registry=registry)
        self.seconds = Histogram(
            "forethought_request_seconds",
            "Time to an answer",
            ["strategy"],
            buckets=(0.01, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000),
            registry=registry,
        )
        self.branches = Histogram(
            "forethought_branches",
            "Branches in an answer",
            ["strategy"],
            buckets=(1, 2, 4, 8, 16, 32, 64),
            registry=registry,
        )

    def spend(self, strategy: str, usage: Usage) -> None:
        self._tokens.labels(strategy, "prompt").inc(usage.prompt_tokens)
        self._tokens.labels(strategy, "generated").inc(usage.generated_tokens)
        self._tokens.labels(strategy, "cancelled").inc(usage.cancelled_tokens)
