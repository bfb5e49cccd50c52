"""On one link, a raise waits for the cuts that were decided before it."""

from collections import OrderedDict
from collections.abc import Iterator
from itertools import count


class RaiseGate:
    """Later cuts don't hold a raise back, so a busy link can't delay it for ever."""

    def __init__(self) -> None:
        self._turns = count(1)
        self._cuts: OrderedDict[str, int] = OrderedDict()
        self._raises: OrderedDict[str, int] = OrderedDict()
        self._relaxed_at = 0

    def __bool__(self) -> bool:
        return bool(self._cuts or self._raises)

    def add_cut(self, user: str) -> None:
        self._raises.pop(user, None)
        self._cuts.setdefault(user, next(self._turns))

    def add_raise(self, user: str) -> None:
        self.remove(user)
        self._raises[user] = next(self._turns)

    def relax(self, user: str) -> None:
        """If the user's cut is now to free less room, the rest comes from the cuts since then."""
        if user in self._cuts:
            self._relaxed_at = next(self._turns)

    def end_cut(self, user: str) -> None:
        self._cuts.pop(user, None)

    def remove(self, user: str) -> None:
        self._cuts.pop(user, None)
        self._raises.pop(user, None)

    def release(self) -> Iterator[str]:
        """Take the users whose raises may go now."""
        oldest_cut = next(iter(self._cuts.values()), None)
        while self._raises:
            user, turn = next(iter(self._raises.items()))
            if oldest_cut is not None and oldest_cut < max(turn, self._relaxed_at):
                return
            del self._raises[user]
            yield user
