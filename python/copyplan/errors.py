"""What copyplan raises."""

from copyplan.types import Range


class Error(RuntimeError):
    """A refusal or a failure. `code` names its kind, such as "overlap" or "cap_exceeded"."""

    def __init__(
        self,
        message: str,
        code: str = "",
        range: Range | None = None,
        least_copies: int = 0,
        least_ranges: int = 0,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.range = range
        """With "uninitialized", "no_route" and "sole_holder": one range that is at fault."""
        self.least_copies = least_copies
        """With "cap_exceeded": the `max_copies` that would do, were it the only cap."""
        self.least_ranges = least_ranges
        """The same for `max_ranges`."""


class InvalidArgument(Error, ValueError):
    """The input breaks a rule."""
