"""A token bucket that is given the time, so that it can be saved and tested without a clock."""

from msgspec import Struct


class Budget(Struct, array_like=True, gc=False):
    tokens: float
    at: float

    def spend(self, now: float, per_second: float, burst: float) -> bool:
        self.tokens = min(burst, self.tokens + max(0, now - self.at) * per_second)
        self.at = now
        if self.tokens < 1:
            return False
        self.tokens -= 1
        return True

    def available_at(self, per_second: float) -> float:
        """When `spend` will succeed. The extra millisecond allows for rounding."""
        return 0 if self.tokens >= 1 else self.at + (1 - self.tokens) / per_second + 0.001
