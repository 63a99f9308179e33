"""The size beyond which a result is refused, before any of it is made."""

MOST_ENTRIES = 10**9
MOST_LAYERS = 100_000


def require_room(what: str, entries: int, advice: str = "check its sizes") -> None:
    if entries > MOST_ENTRIES:
        raise ValueError(
            f"{what} would have {entries:,} entries ({entries * 8 / 1e9:,.0f} GB in float64), and "
            f"the limit is {MOST_ENTRIES:,}: {advice}"
        )
