"""One budget's arithmetic, in whole billionths of epsilon."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

from sqlalchemy import Connection, delete, insert, select, update

from hushtally.config.epsilon import to_units
from hushtally.config.model import Budget
from hushtally.privacy.ledger.schema import budgets, charges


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


@dataclass
class Account:
    """A budget, loaded for charges between two dates."""

    name: str
    epsilon: int
    per: int | None
    reserve: int
    firsts: Spending  # on revision 0, which may not touch the reserve
    everything: Spending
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
        epsilon, per, reserve = row.epsilon, row.per, row.reserve
        if terms:
            epsilon, per, reserve = to_units(terms.epsilon), terms.per, to_units(terms.reserve)
        on_firsts, on_revisions = int(row.spent_on_firsts), int(row.spent_on_revisions)
        firsts, everything = (
            Spending(lifetime=on_firsts),
            Spending(lifetime=on_firsts + on_revisions),
        )
        reach = per or 0
        nearby = (
            select(charges.c.window_start, charges.c.firsts, charges.c.revisions)
            .where(charges.c.budget == name)
            .where(charges.c.window_start.between(earliest - reach, latest + reach))
            .order_by(charges.c.window_start)
        )
        for date, first, revised in connection.execute(nearby):
            firsts.record(date, first)
            everything.record(date, first + revised)
        return cls(name, epsilon, per, reserve, firsts, everything)

    def left(self, date: int) -> int:
        """What the fullest span that holds this date has not spent."""
        return max(self.epsilon - self.everything.worst_span(date, self.per), 0)

    def available(self, date: int, revision: int) -> int:
        """What a release of this date may spend."""
        if revision:
            return self.left(date)
        unreserved = self.epsilon - self.reserve - self.firsts.worst_span(date, self.per)
        return max(min(self.left(date), unreserved), 0)

    def try_charge(self, date: int, revision: int, amount: int) -> bool:
        """Records the charge, unless it would overdraw the budget."""
        if amount > self.available(date, revision):
            return False
        for spending in (self.everything,) if revision else (self.everything, self.firsts):
            spending.record(date, amount)
            spending.lifetime += amount
        self._touched.add(date)
        return True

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
                    "firsts": first,
                    "revisions": both - first,
                }
            )
        ours = (charges.c.budget == self.name) & charges.c.window_start.in_(self._touched)
        connection.execute(delete(charges).where(ours))
        connection.execute(insert(charges), rows)
        connection.execute(
            update(budgets)
            .where(budgets.c.name == self.name)
            .values(
                spent_on_firsts=str(self.firsts.lifetime),
                spent_on_revisions=str(self.everything.lifetime - self.firsts.lifetime),
            )
        )
