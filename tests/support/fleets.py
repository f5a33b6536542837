"""Devices as arrays, which keep to `lasting` and `one_in` and may come and go."""

import numpy as np

from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from tests.mechanisms.contract import as_charged, seeded_noise


def tallies(mechanism, population, windows, generator, *, renewed=0.0, offset=0):
    """Yields the cells of each window, and how many of its devices hold each value.

    The share `renewed` of the devices is replaced in each window. Each device draws one value and
    keeps it. The first window is number `offset` of its block.
    """
    values, size = list(population), sum(population.values())
    step, shares = round(renewed * size), np.array(list(population.values())) / size
    held = generator.choice(len(values), size + step * (windows - 1), p=shares)
    secrets, turns = generator.integers(1 << 62), None
    for window in range(windows):
        turn = (window + offset) % mechanism.one_in
        if turns is None or turn == 0:
            turns = generator.integers(mechanism.one_in, size=len(held))
        if window == 0 or not mechanism.repeats_whole_reports:
            coins = SimulatedCoins(generator, np.random.default_rng(secrets))
            payloads = mechanism.encode(values, held, coins)
        present = np.arange(size) + window * step
        cells = np.zeros(mechanism.shape, np.int64)
        mechanism.tally(payloads.take(present[turns[present] == turn]), cells)
        yield cells, np.bincount(held[present], minlength=len(values))


def drafts(metric, populations, windows, generator, **settings):
    """Each window's noisy tally, with a population for each generation, and each one's truth."""
    own = [
        list(tallies(mechanism, population, windows, generator, **settings))
        for mechanism, population in zip(metric.mechanisms, populations, strict=True)
    ]
    noisy, sampler = [], seeded_noise(metric, generator)
    for number, parts in enumerate(zip(*own, strict=True)):
        cells = np.concatenate([each.ravel() for each, _ in parts]).reshape(metric.shape)
        window = metric.windows.start + number * metric.windows.length
        noisy.append(draft(metric, Tally(metric.name, window, cells), sampler=sampler))
    counts = sum(each for generation in own for _, each in generation)
    return noisy, dict(zip(populations[0], counts.tolist(), strict=True))


def releases(metric, populations, windows, generator, **settings):
    """The same, as a ledger would hand them back. The populations must have the same values."""
    noisy, truth = drafts(metric, populations, windows, generator, **settings)
    return list(map(as_charged, noisy)), truth
