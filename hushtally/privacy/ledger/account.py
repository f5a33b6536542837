"""One budget's arithmetic, in the whole units of its `Accounting`."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, insert, select, update

from hushtally.config.epsilon import from_units, to_units
from hushtally.config.model import Budget, Metric
from hushtally.database.schema import budgets, charges, releases


@dataclass
class Spending:
    """Charges by the start of their window, with running sums so that any span is quick to add."""

    dates: list[int] = field(default_factory=list)
    running: list[int] = field(default_factory=lambda: [0])  # the sum before each date
    lifetime: int = 0

    def record(self, date: int, amount: int) -> None:
        position = bisect_left(self.dates, date)
        if self.dates[position : position + 1] != [date]:
            self.dates.insert(position, date)
            self.running.insert(position, self.running[position])
        self.running[position + 1 :] = [each + amount for each in self.running[position + 1 :]]

    def between(self, after: int, through: int) -> int:
        return (
            self.running[bisect_right(self.dates, through)]
            - self.running[bisect_right(self.dates, after)]
        )

    def worst_span(self, date: int, per: int | None) -> int:
        """The most spent in any half-open span of this length that holds the date."""
        if per is None:
            return self.lifetime
        # Sliding a span forward raises its sum only when its end reaches a charge.
        later = self.dates[bisect_right(self.dates, date) : bisect_left(self.dates, date + per)]
        return max(self.between(end - per, end) for end in (date, *later))


def recorded_terms(row: Row[Any]) -> Budget:
    epsilon, reserve = from_units(row.epsilon), from_units(row.reserve)
    return Budget(
        epsilon=epsilon, per=row.per, reserve=reserve, delta=row.delta and Decimal(row.delta)
    )


@dataclass
class Account:
    """A budget, loaded for charges between two dates."""

    name: str
    terms: Budget
    firsts: Spending = field(default_factory=Spending)  # on revision 0, which has no reserve
    everything: Spending = field(default_factory=Spending)
    _touched: set[int] = field(default_factory=set)

    @classmethod
    def load(
        cls,
        connection: Connection,
        name: str,
        earliest: int,
        latest: int,
        terms: Budget | None = None,
    ) -> "Account":
        """With `terms`, as it will stand once they are recorded."""
        row = connection.execute(select(budgets).where(budgets.c.name == name)).one()
        account = cls(name, terms or recorded_terms(row))
        if (account.terms.delta is None) != (row.delta is None):
            return cls.recounted(connection, name, account.terms)
        account.firsts.lifetime = int(row.spent_on_firsts)
        account.everything.lifetime = int(row.spent_on_firsts) + int(row.spent_on_revisions)
        reach = account.terms.per or 0
        nearby = (
            select(charges.c.window_start, charges.c.firsts, charges.c.revisions)
            .where(charges.c.budget == name)
            .where(charges.c.window_start.between(earliest - reach, latest + reach))
            .order_by(charges.c.window_start)
        )
        for date, first, revised in connection.execute(nearby):
            account.firsts.record(date, int(first))
            account.everything.record(date, int(first) + int(revised))
        return account

    @classmethod
    def recounted(cls, connection: Connection, name: str, terms: Budget) -> "Account":
        """Adds up every release again, for a budget that gains or loses its delta."""
        account = cls(name, terms)
        paid = select(*releases.c["window_start", "revision", "epsilon", "rho"]).where(
            releases.c.budget == name, ~releases.c.withheld
        )
        for date, revision, epsilon, rho in connection.execute(paid.order_by("window_start")):
            cost = terms.accounting.cost(from_units(epsilon), rho and int(rho))
            account._record(date, revision, cost)
        return account

    def cost_of(self, metric: Metric) -> int:
        """What the metric's next release costs, even if a change of delta is not yet applied."""
        if self.terms.delta is None:
            return to_units(metric.release_epsilon)
        return self.terms.accounting.cost(metric.release_epsilon, metric.rho)

    def left(self, date: int) -> int:
        """What the fullest span that holds this date has not spent."""
        limit = self.terms.accounting.limit(self.terms.epsilon)
        return max(limit - self.everything.worst_span(date, self.terms.per), 0)

    def available(self, date: int, revision: int) -> int:
        """What a release of this date may spend."""
        if revision:
            return self.left(date)
        limit = self.terms.accounting.limit(self.terms.epsilon - self.terms.reserve)
        unreserved = limit - self.firsts.worst_span(date, self.terms.per)
        return max(min(self.left(date), unreserved), 0)

    def try_charge(self, date: int, revision: int, amount: int) -> bool:
        """Records the charge, unless it would overdraw the budget."""
        if amount > self.available(date, revision):
            return False
        self._record(date, revision, amount)
        return True

    def _record(self, date: int, revision: int, amount: int) -> None:
        for spending in (self.everything,) if revision else (self.everything, self.firsts):
            spending.record(date, amount)
            spending.lifetime += amount
        self._touched.add(date)

    def save(self, connection: Connection) -> None:
        if not self._touched:
            return
        rows = []
        for date in self._touched:
            first, both = (each.between(date - 1, date) for each in (self.firsts, self.everything))
            rows.append(
                {
                    "budget": self.name,
                    "window_start": date,
                    "firsts": str(first),
                    "revisions": str(both - first),
                }
            )
        ours = (charges.c.budget == self.name) & (charges.c.window_start == bindparam("date"))
        connection.execute(delete(charges).where(ours), [{"date": each} for each in self._touched])
        connection.execute(insert(charges), rows)
        connection.execute(
            update(budgets)
            .where(budgets.c.name == self.name)
            .values(
                spent_on_firsts=str(self.firsts.lifetime),
                spent_on_revisions=str(self.everything.lifetime - self.firsts.lifetime),
            )
        )
