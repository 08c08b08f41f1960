"""What differs between hosts, as far as the engine cares."""

from msgspec import Struct

from jev_transform.sessions.cuts import Action


class Abilities(Struct, frozen=True, kw_only=True):
    recall: bool = False
    """The model can call `jev_recall`."""
    actions: frozenset[Action] = frozenset(Action)
    """The edits that the host and its shim can apply. No other is planned or sent."""
    stores_cuts: bool = False
    """Cuts become part of the host's own history, so only new ones are sent to it."""
    loses_originals: bool = False
    """The host keeps no copy of a result that was cut, so we archive it first."""
    summarises: bool = True
    """The host writes a summary when the context is full. Otherwise a request that is too large fails."""
    measures_first: bool = False
    """The host adds each step's results to the last request's size, and may summarise, before we see them."""

    @property
    def removes(self) -> bool:
        return Action.REMOVE in self.actions and Action.DROP_MESSAGE in self.actions

    @property
    def drops_reasoning(self) -> bool:
        return Action.DROP_REASONING in self.actions
